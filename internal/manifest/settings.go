package manifest

import "strings"

// Settings returns what the Operator writes over the data of a ConfigMap, which the spec may name without "config-".
func (k *KnativeServing) Settings(configMap string) map[string]string {
	if data, found := k.Spec.Config[configMap]; found {
		return data
	}
	return k.Spec.Config[strings.TrimPrefix(configMap, "config-")]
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
