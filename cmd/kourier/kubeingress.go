package main

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/controller"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/source/files"
	"github.com/kourier/kourier/pkg/config"
)

// takeKubernetesIngresses turns them on, unless the files have settings that decide it. Where there is nothing else to judge,
// the question is what a move would do, so those of every class count. Beside Knative's objects they may be meant to stay elsewhere.
func (o *offline) takeKubernetesIngresses(env config.Environment, hasRoutes bool) {
	_, needed := files.NeedingIngressAPI(o.objects, env)
	_, hasSettings := files.Settings(o.objects, env)
	alone := o.has(files.KubernetesIngress) && !o.has("Ingress") && len(o.manifests) == 0 && !hasRoutes
	if needed && hasSettings || !needed && !alone {
		return
	}
	if env.Defaults[config.IngressKey] = "true"; alone {
		o.objects, o.otherClasses = files.AsIfMoved(o.objects, env)
	}
}

// has does not count what is implied or foreseen.
func (o *offline) has(kind string) bool {
	return slices.ContainsFunc(o.objects, func(object files.Object) bool { return object.Kind == kind && object.File != "" })
}

// ingressCheck is what check says of Kubernetes' Ingresses, besides their problems.
type ingressCheck struct {
	// Working have no problem, Warned only such as leave them served whole, and Others worse ones. Each is a namespace and a name.
	Working []string `json:"workAsTheyAre"`
	Warned  []string `json:"workWithWarnings"`
	Others  []string `json:"needChanges"`
	// Classes are other controllers', whose Ingresses were judged as if they were ours.
	Classes []string `json:"otherClasses,omitempty"`
	// Unchecked are the kinds that Ingresses name, and of which the files have none.
	Unchecked []string `json:"uncheckedKinds,omitempty"`
}

// checkKubernetesIngresses takes what they name to exist, where the files have nothing of that kind: `kubectl get ingress` gives none.
func (o *offline) checkKubernetesIngresses(report *controller.IngressReport, ours []files.Object) (*ingressCheck, []controller.ObjectFinding) {
	result, problems := &ingressCheck{Working: []string{}, Warned: []string{}, Others: []string{}, Classes: o.otherClasses}, map[string]problem.List{}
	unknown := map[problem.Reason]string{}
	if !o.has("Service") {
		unknown[problem.ServiceMissing] = "Service"
	}
	if !o.has("Secret") {
		unknown[problem.SecretMissing] = "Secret"
	}
	if !o.has("Ingress") && len(o.manifests) == 0 {
		unknown[problem.TargetMissing] = "Knative Service"
	}
	var findings []controller.ObjectFinding
	for _, finding := range report.Problems {
		if kind := unknown[finding.Reason]; kind == "" {
			findings, problems[finding.Object] = append(findings, finding), append(problems[finding.Object], finding.Problem)
		} else if !slices.Contains(result.Unchecked, kind) {
			result.Unchecked = append(result.Unchecked, kind)
		}
	}
	for _, ing := range ours {
		switch name, its := ing.GetNamespace()+"/"+ing.GetName(), problems[ing.String()]; {
		case len(its) == 0:
			result.Working = append(result.Working, name)
		case its.OnlyNotices():
			result.Warned = append(result.Warned, name)
		default:
			result.Others = append(result.Others, name)
		}
	}
	return result, findings
}

func printIngressCheck(p *page, result *ingressCheck) {
	for _, name := range result.Working {
		p.linef("%s %s works as it is.", files.KubernetesIngress, name)
	}
	if len(result.Classes) > 0 {
		p.linef("Judged as if these classes were ours, and so on the public address: %s. Their controllers' own settings are not read.", strings.Join(result.Classes, ", "))
	}
	if len(result.Unchecked) > 0 {
		p.linef("The files have no %s, so those that the Ingresses name are taken to work.", strings.Join(result.Unchecked, " and no "))
	}
	p.linef("Kubernetes' Ingresses that work as they are: %d. With warnings: %d. That need changes: %d.", len(result.Working), len(result.Warned), len(result.Others))
}

// otherIngresses returns those that have not been checked, since they are not ours.
func (o *offline) otherIngresses(ours sets.Set[string]) (names []string) {
	for _, each := range o.objects {
		if each.Kind == files.KubernetesIngress && !ours.Has(each.String()) {
			names = append(names, each.GetNamespace()+"/"+each.GetName())
		}
	}
	return names
}
