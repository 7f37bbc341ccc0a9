package release

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	yamlstream "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
)

const (
	controllerName = "net-kourier-controller"
	gatewayName    = "3scale-kourier-gateway"
	bootstrapKey   = "envoy-bootstrap.yaml"
)

// objects holds a manifest's documents by KIND/NAME, with their keys sorted and no comments.
type objects map[string]string

func parse(t *testing.T, manifest string) objects {
	all := objects{}
	for documents := yamlstream.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return all
		}
		var head metav1.PartialObjectMetadata
		fixture.NoError(t, errors.Join(err, yaml.Unmarshal(document, &head)))
		if head.Kind != "" {
			all[head.Kind+"/"+head.Name] = string(fixture.Must(yaml.JSONToYAML(fixture.Must(yaml.YAMLToJSON(document)))))
		}
	}
}

func get[T any](t *testing.T, all objects, key string) *T {
	t.Helper()
	if all[key] == "" {
		t.Fatalf("there is no %s", key)
	}
	object := new(T)
	fixture.NoError(t, yaml.Unmarshal([]byte(all[key]), object))
	return object
}

func podOf(t *testing.T, all objects, deployment string) corev1.PodTemplateSpec {
	t.Helper()
	return get[appsv1.Deployment](t, all, "Deployment/"+deployment).Spec.Template
}

// render returns what the packaged chart makes of some values.
func render(t *testing.T, values string) objects {
	t.Helper()
	return parse(t, run(t, templateCommand(t, values)))
}

func templateCommand(t *testing.T, values string) string {
	return "helm template kourier dist/kourier-chart.tgz -n knative-serving -f " + file(t, values)
}
