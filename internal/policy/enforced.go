package policy

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/pkg/config"
)

// DescribeEnforced tells the owner of an Ingress which annotations the operator decides. It is empty if there are none.
func DescribeEnforced(ing *metav1.ObjectMeta, cfg *config.Config) string {
	enforced := map[string]string{}
	for i, entry := range cfg.PolicyDefaults {
		if !entry.Enforced || entry.Fault != "" || !entry.Covers(ing) {
			continue
		}
		for name, text := range entry.Set {
			enforced[name] = name + ": " + value{text: text, entry: i + 1}.quoted(named(name))
		}
	}
	if len(enforced) == 0 {
		return ""
	}
	return "the operator enforces " + strings.Join(slices.Sorted(maps.Values(enforced)), "; ")
}
