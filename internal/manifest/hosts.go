package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	texttemplate "text/template"

	"k8s.io/apimachinery/pkg/labels"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	networkconfig "knative.dev/networking/pkg/config"
	"knative.dev/pkg/configmap"
	"sigs.k8s.io/yaml"
)

// naming gives Routes their hosts, as Serving does by config-network and config-domain.
type naming struct {
	network *networkconfig.Config
	// domains has the labels that a Route needs for each.
	domains       map[string]labels.Set
	clusterDomain string
}

func newNaming(network, domains map[string]string, clusterDomain string) (*naming, error) {
	parsed, err := networkconfig.NewConfigFromMap(network)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", networkconfig.ConfigMapName, err)
	}
	n := &naming{network: parsed, domains: map[string]labels.Set{}, clusterDomain: clusterDomain}
	for domain, text := range domains {
		if domain == configmap.ExampleKey {
			continue
		}
		var entry struct {
			Selector labels.Set `json:"selector"`
		}
		if err := yaml.Unmarshal([]byte(text), &entry); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", DomainConfig, domain, err)
		}
		n.domains[domain] = entry.Selector
	}
	return n, nil
}

// label returns what stands for the name in the hosts of one of a Route's tags, or of the Route itself.
func (n *naming) label(ing *v1alpha1.Ingress, tag string) string {
	if tag == "" {
		return ing.Name
	}
	return render(n.network.GetTagTemplate(), networkconfig.TagTemplateValues{Name: ing.Name, Tag: tag})
}

// localHosts come longest first.
func (n *naming) localHosts(name, namespace string) []string {
	short := name + "." + namespace
	return []string{short + ".svc." + n.clusterDomain, short + ".svc", short}
}

// publicHost is empty for a Route that is cluster-local.
func (n *naming) publicHost(ing *v1alpha1.Ingress, tag string) string {
	// The domain with the most labels wins, and then the first by name.
	domain := ""
	for _, each := range slices.Sorted(maps.Keys(n.domains)) {
		if n.domains[each].AsSelector().Matches(labels.Set(ing.Labels)) && (domain == "" || len(n.domains[each]) > len(n.domains[domain])) {
			domain = each
		}
	}
	if isClusterLocal(ing) || domain == "" || n.isLocal(domain) {
		return ""
	}
	return n.hostUnder(domain, ing, tag)
}

// domainOf returns the public domain under which a Route's tag would have a host, if there is one.
func (n *naming) domainOf(host string, ing *v1alpha1.Ingress, tag string) string {
	if domain, found := strings.CutPrefix(host, n.hostUnder("", ing, tag)); found && !n.isLocal(domain) {
		return domain
	}
	return ""
}

func (n *naming) isLocal(domain string) bool {
	return domain == "svc" || domain == "svc."+n.clusterDomain
}

func (n *naming) hostUnder(domain string, ing *v1alpha1.Ingress, tag string) string {
	return render(n.network.GetDomainTemplate(), networkconfig.DomainTemplateValues{
		Name: n.label(ing, tag), Namespace: ing.Namespace, Domain: domain, Annotations: ing.Annotations, Labels: ing.Labels,
	})
}

// httpOption goes by Serving's annotation, and else by config-network.
func (n *naming) httpOption(ing *v1alpha1.Ingress) v1alpha1.HTTPOption {
	if strings.EqualFold(cmp.Or(networking.GetHTTPProtocol(ing.Annotations), string(n.network.HTTPProtocol)), string(networkconfig.HTTPRedirected)) {
		return v1alpha1.HTTPOptionRedirected
	}
	return v1alpha1.HTTPOptionEnabled
}

func render[Values any](t *texttemplate.Template, values Values) string {
	var text strings.Builder
	_ = t.Execute(&text, values) // Reading config-network has tried the template.
	return text.String()
}
