package files

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/problem"
)

// probedSlice is an EndpointSlice with its Service's probe.
type probedSlice struct {
	*discoveryv1.EndpointSlice
	text  string
	probe endpointProbe
	// port is the one to probe, or zero for each port's own.
	port int32
}

// CheckProbes reports the Services whose readiness probes are unusable, and whose endpoints therefore get no requests.
func CheckProbes(objects []Object) []Problem {
	_, problems := probedSlices(objects)
	return problems
}

func probedSlices(objects []Object) (probed []probedSlice, problems []Problem) {
	byService := map[types.NamespacedName][]*discoveryv1.EndpointSlice{}
	for _, object := range objects {
		if slice, ok := object.Object.(*discoveryv1.EndpointSlice); ok {
			service := types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
			byService[service] = append(byService[service], slice)
		}
	}
	for _, object := range objects {
		service, ok := object.Object.(*corev1.Service)
		if !ok {
			continue
		}
		text := strings.TrimSpace(service.Annotations[annotation.ReadinessProbe])
		probe, err := parseEndpointProbe(text)
		for _, slice := range byService[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}] {
			if err != nil {
				break
			}
			var port int32
			port, err = probePort(probe.port(), slice)
			if err == nil {
				probed = append(probed, probedSlice{slice, text, probe, port})
			}
		}
		if err != nil {
			problems = append(problems, Problem{object.Place, object.String(), string(problem.InvalidAnnotation),
				fmt.Sprintf("annotation %s: %v", annotation.ReadinessProbe, err)})
		}
	}
	return probed, problems
}

func probePort(ref intstr.IntOrString, slice *discoveryv1.EndpointSlice) (int32, error) {
	if ref.Type == intstr.Int && ref.IntVal >= 0 && ref.IntVal <= 65535 {
		return ref.IntVal, nil
	}
	for _, port := range slice.Ports {
		if ptr.Deref(port.Name, "") == ref.String() {
			return ptr.Deref(port.Port, 0), nil
		}
	}
	return 0, fmt.Errorf("EndpointSlice %s has no port %q", slice.Name, ref.String())
}
