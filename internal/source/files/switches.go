package files

import (
	"fmt"

	"github.com/kourier/kourier/pkg/config"
)

// The reasons of what CheckSwitches finds.
const (
	GatewayAPIOff = "GatewayAPIOff"
	IngressOff    = "IngressOff"
)

// CheckSwitches says so if the objects need the Gateway API or Kubernetes' Ingresses, and their settings leave that off.
func CheckSwitches(objects []Object, env config.Environment) (problems []Problem) {
	data, _ := Settings(objects, env)
	cfg, _ := config.NewLoader(env).Load(map[string]string{config.GatewayAPIKey: data[config.GatewayAPIKey], config.IngressKey: data[config.IngressKey]}, nil)
	add := func(needing Object, reason, what, key string) {
		problems = append(problems, Problem{needing.Place, needing.String(), reason, fmt.Sprintf("no %s is served until %s has %s: \"true\"", what, config.Name, key)})
	}
	if needing, found := NeedingGatewayAPI(objects, env); found && !cfg.GatewayAPI {
		add(needing, GatewayAPIOff, "Gateway or route", config.GatewayAPIKey)
	}
	if needing, found := NeedingIngressAPI(objects, env); found && !cfg.KubernetesIngresses {
		add(needing, IngressOff, "Ingress of Kubernetes'", config.IngressKey)
	}
	return problems
}
