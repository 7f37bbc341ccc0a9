package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/pkg/config"
)

// usualDomain stands in when neither config-domain nor the question names one.
const usualDomain = "example.com"

// assumeDomain takes the one that makes the host of the question some Route's.
func (s *seer) assumeDomain(written []Object, host string) {
	domain := ""
	for _, object := range written {
		if ing := ingressOfRoute(object); ing != nil {
			for tag := range sharesByTag(object) {
				domain = cmp.Or(domain, s.domainOf(host, ing, tag))
			}
		} else if object.GetName() == host {
			domain = ""
			break
		}
	}
	s.domains[cmp.Or(domain, usualDomain)] = nil
	if domain != "" {
		s.Assumptions = append(s.Assumptions, fmt.Sprintf("the cluster's domain is %s, since the files have no %s", domain, DomainConfig))
	}
}

func (s *seer) kourierConfig() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.env.SystemNamespace, Name: config.Name}}
}

// assumeSettings makes a config-kourier under which only the annotations themselves can refuse a request.
func (s *seer) assumeSettings(written []Object, tokenIssuer string) {
	type entry struct {
		Name      string `json:"name"`
		Issuer    string `json:"issuer"`
		Keys      string `json:"jwks-uri"`
		Audiences string `json:"audiences"`
	}
	names := sets.New[string]()
	for _, object := range written {
		names.Insert(issuersNamedBy(object)...)
	}
	settings, assumption := s.kourierConfig(), "the operator sets no default, authorizer or retry, since the files have no "+config.Name
	settings.Data = map[string]string{"disable-envoy-server-header": "true"}
	if len(names) > 0 {
		var entries []entry
		for _, name := range sets.List(names) {
			entries = append(entries, entry{name, cmp.Or(tokenIssuer, name), "https://issuer.invalid/", "*"}) // Nothing is fetched for files.
		}
		text, _ := json.Marshal(entries) // They are only strings.
		settings.Data["jwt-issuers"] = string(text)
		assumption += "; and each issuer that they name exists, and is the one of your token"
	}
	s.add(settings)
	s.Assumptions = append(s.Assumptions, assumption)
}
