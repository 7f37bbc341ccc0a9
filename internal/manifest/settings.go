package manifest

import (
	"maps"
	"strings"
)

// Settings returns what the Operator writes over the data of a ConfigMap, which the spec may name without "config-".
func (k *KnativeServing) Settings(configMap string) map[string]string {
	data := map[string]string{}
	maps.Copy(data, k.Spec.Config[strings.TrimPrefix(configMap, "config-")])
	maps.Copy(data, k.Spec.Config[configMap])
	return data
}

// Sets reports whether Settings has a key, in any spelling.
func (k *KnativeServing) Sets(configMap, key string) bool {
	for written := range k.Settings(configMap) {
		if strings.EqualFold(strings.TrimSpace(written), strings.TrimSpace(key)) {
			return true
		}
	}
	return false
}
