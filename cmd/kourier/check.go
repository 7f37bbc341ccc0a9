package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/controller"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/manifest"
	"github.com/kourier/kourier/internal/source/files"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

type checkResult struct {
	Ingresses int `json:"ingresses"`
	// Routes counts the HTTPRoutes and GRPCRoutes whose Gateways are ours.
	Routes              int           `json:"routes"`
	KubernetesIngresses *ingressCheck `json:"kubernetesIngresses,omitempty"`
	// KnativeObjects counts the kinds of package manifest.
	KnativeObjects int             `json:"knativeObjects"`
	Problems       []files.Problem `json:"problems"`
	// Unchecked are the files that hold nothing to check.
	Unchecked []string `json:"unchecked,omitempty"`
	// PassedOver are the routes, ListenerSets and Gateways whose parents are not in the files.
	PassedOver []string `json:"passedOver,omitempty"`
	// OtherIngresses are Kubernetes' own that are not ours.
	OtherIngresses []string `json:"otherIngresses,omitempty"`
	// UpgradeSteps are listed only with --in-cluster.
	UpgradeSteps []string `json:"upgradeSteps,omitempty"`
}

func checkCommand() *cobra.Command {
	flags := offlineFlags{reading: files.Reading{AsKubectl: true}}
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Find the problems in files, with no cluster",
		Long: `Read files, folders or - (standard input), and print each problem with its file, object and reason.
It checks Knative's and Kubernetes' Ingresses, Gateways and routes with what they name, the annotations of Knative Services, Routes and DomainMappings,
and the settings in config-kourier or a KnativeServing. It names the files that hold none of those.
Given only Kubernetes' Ingresses, of any class, it says which would work here as they are.
With --in-cluster it is the dry run of a swap or an upgrade, and also lists the steps that apply.
The exit status is 1 if there is any problem, or nothing to check.`,
		Example: "  kourier check service.yaml\n  kubectl get ingress -A -o json | kourier check -\n" +
			"  kubectl get kingress,services,endpointslices,secrets,configmaps -A -o json |\n" +
			"    KOURIER_GATEWAY_NAMESPACE=kourier-system kourier check --in-cluster -",
		Args: cobra.MinimumNArgs(1),
	}
	flags.add(cmd)
	output := addFormat(cmd, "text")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		result, err := check(cmd, &flags, paths)
		if err == nil {
			err = emit(cmd, output, result, printCheck)
		}
		if err == nil && len(result.Problems) > 0 {
			return errReported
		}
		return err
	}
	return cmd
}

func check(cmd *cobra.Command, flags *offlineFlags, paths []string) (checkResult, error) {
	o, err := flags.load(cmd, paths)
	if err != nil {
		return checkResult{}, err
	}
	defer o.stop()
	report, err := o.Report(cmd.Context())
	if err != nil {
		return checkResult{}, err
	}
	api := cmp.Or(report.GatewayAPI, &controller.APIReport{})
	ours := sets.New[string]().Union(api.Objects)
	var kubeIngresses []files.Object
	if report.KubernetesIngresses != nil {
		kubeIngresses = files.OurKubernetesIngresses(o.objects, o.Environment)
	}
	for _, ing := range kubeIngresses {
		ours.Insert(ing.String())
	}
	hasSomethingToCheck := func(file files.File) bool {
		return hasSomethingToCheck(file, ours) || hasProblem(o.problems, file)
	}
	if err := requireObjects(o.files, paths, hasSomethingToCheck); err != nil {
		return checkResult{}, err
	}
	report.Ingresses -= o.foreseenIngresses()
	findings, err := o.Problems(cmd.Context())

	places := map[string]files.Place{}
	for _, object := range o.objects {
		places[object.String()] = object.Place
	}
	result := checkResult{Ingresses: report.Ingresses, Routes: api.Routes, KnativeObjects: len(o.manifests), Problems: append([]files.Problem{}, o.problems...)}
	result.Unchecked = uncheckedFiles(o.files, report.Ingresses > 0 || o.hasRoutes, hasSomethingToCheck)
	if flags.inCluster {
		result.UpgradeSteps = upgradeSteps(report.Config, o.objects, report.IssuerUsers)
	} else {
		result.Problems = append(result.Problems, files.CheckProbes(o.objects)...)
	}
	add := func(object, reason, message string) {
		result.Problems = append(result.Problems, files.Problem{Place: places[object], Object: object, Reason: reason, Message: message})
	}
	configMap := func(name string) string { return "ConfigMap " + o.Environment.SystemNamespace + "/" + name }
	// Knative's objects come from git, which seldom holds the Secrets that the settings name.
	fromGit := len(o.manifests) > 0 && report.Ingresses == 0
	secrets := map[string]types.NamespacedName{"certs-secret-name": report.Config.PublicCertificate, "cluster-cert-secret": report.Config.LocalCertificate}
	for _, problem := range report.Settings {
		if secret := secrets[problem.Key]; fromGit && secret.Name != "" && places["Secret "+secret.String()] == (files.Place{}) {
			continue
		}
		object := configMap(problem.ConfigMap())
		if by := o.installation; by != nil && (places[object] == by.Place || by.Object.(*manifest.KnativeServing).Sets(problem.ConfigMap(), problem.Key)) {
			object, places[by.String()] = by.String(), by.Place
		}
		add(object, "InvalidSetting", problem.Message)
	}
	for _, certificate := range report.Certificates {
		// An Ingress has the problems of its own certificates.
		if certificate.Default && certificate.Reason != controller.CertificateExpiring {
			add("Secret "+certificate.Secret, string(certificate.Reason), certificate.Message)
		}
	}
	for _, finding := range findings {
		if object := "Ingress " + finding.Ingress; places[object].File != "" { // Those of a foreseen one are its manifest's.
			add(object, string(finding.Reason), finding.Message)
		}
	}
	result.PassedOver, result.OtherIngresses = passedOver(api), o.otherIngresses(ours)
	if !flags.inCluster { // An API server has had those objects.
		result.Problems = append(result.Problems, files.CheckForCluster(o.files, o.objects, ours)...)
	}
	var ofIngresses []controller.ObjectFinding
	if kubeIngresses != nil {
		result.KubernetesIngresses, ofIngresses = o.checkKubernetesIngresses(report.KubernetesIngresses, kubeIngresses)
	}
	for _, finding := range slices.Concat(api.Problems, ofIngresses) {
		add(finding.Object, string(finding.Reason), finding.Message)
	}
	// A tenant's files seldom have the settings, and the defaults would refuse every issuer.
	var cfg *config.Config
	if _, given := places[configMap(config.Name)]; given {
		cfg = report.Config
	}
	result.Problems = append(result.Problems, checkManifests(o.manifests, cfg)...)
	return result, err
}

func passedOver(api *controller.APIReport) (names []string) {
	for _, orphan := range api.Orphans {
		if !api.Objects.Has(orphan.Object) {
			names = append(names, orphan.Object)
		}
	}
	return names
}

// requireObjects keeps a command that failed, and so printed nothing or an empty list, from passing for one that found no fault.
// Beside other input, a file of comments or of something else is no sign of that.
func requireObjects(all []files.File, paths []string, hasSomethingToCheck func(files.File) bool) error {
	for _, file := range all {
		if file.Count == 0 && !file.Broken && (file.Name == files.StandardInput || (file.Empty && slices.Contains(paths, file.Name))) {
			return fmt.Errorf("%s holds no Kubernetes object; did the command that wrote it fail?", file.Name)
		}
	}
	if !slices.ContainsFunc(all, func(file files.File) bool { return file.Count > 0 || file.Broken }) {
		return errors.New("the files hold no Kubernetes object")
	}
	if !slices.ContainsFunc(all, hasSomethingToCheck) {
		return fmt.Errorf("there is nothing to check in %s: no Knative Service, Route, Configuration, DomainMapping or KnativeServing, "+
			"no Ingress, no route with its Gateway or for the Gateway kourier, and neither config-kourier nor config-network", typed.FirstFew(paths, 5))
	}
	return nil
}

// hasSomethingToCheck does not count the kinds that are read only for an Ingress's sake, such as a Secret.
// ours names the Gateways, routes and Kubernetes Ingresses that are not another controller's.
func hasSomethingToCheck(file files.File, ours sets.Set[string]) bool {
	return len(file.Manifests) > 0 || slices.ContainsFunc(file.Objects, func(o files.Object) bool {
		isSettings := o.Kind == "ConfigMap" && (o.GetName() == config.Name || o.GetName() == networkconfig.ConfigMapName)
		return isSettings || o.Kind == "Ingress" || ours.Has(o.String()) || o.GetAnnotations()[annotation.ReadinessProbe] != ""
	})
}

func hasProblem(problems []files.Problem, file files.File) bool {
	return len(file.Problems) > 0 || slices.ContainsFunc(problems, func(p files.Problem) bool {
		return p.File == file.Name && (p.Reason == files.GatewayAPIOff || p.Reason == files.IngressOff)
	})
}

// uncheckedFiles leaves out those with objects that an Ingress or a route may name, if there is any of those.
func uncheckedFiles(all []files.File, anyIngress bool, hasSomethingToCheck func(files.File) bool) (names []string) {
	for _, file := range all {
		if !hasSomethingToCheck(file) && (!anyIngress || !slices.ContainsFunc(file.Objects, mayBeNamed)) {
			names = append(names, file.Name)
		}
	}
	return names
}

func mayBeNamed(o files.Object) bool {
	return gatewayapi.RouteOf(o.Object) == nil && o.Kind != files.KubernetesIngress
}

func checkManifests(written []files.Object, cfg *config.Config) (problems []files.Problem) {
	objects := manifestsOf(written)
	checker := manifest.NewChecker(objects, cfg)
	for i, each := range written {
		for _, problem := range checker.Check(objects[i]) {
			problems = append(problems, files.Problem{Place: each.Place, Object: each.String(), Reason: string(problem.Reason), Message: problem.Message})
		}
	}
	return problems
}

func printCheck(p *page, result checkResult) {
	for _, problem := range result.Problems {
		p.linef("%s", problem)
	}
	if len(result.UpgradeSteps) > 0 {
		p.linef("Before you swap or upgrade to this release:")
	}
	for _, step := range result.UpgradeSteps {
		p.linef("- %s", step)
	}
	if len(result.Unchecked) > 0 {
		p.linef("Nothing to check in: %s", typed.FirstFew(result.Unchecked, 10))
	}
	if len(result.PassedOver) > 0 {
		p.linef("Not checked, since their parents are not in the files: %s", typed.FirstFew(result.PassedOver, 10))
	}
	if len(result.OtherIngresses) > 0 {
		p.linef("Not checked, since they are not ours; give them alone to see what a move would do: the Ingresses %s", typed.FirstFew(result.OtherIngresses, 10))
	}
	if result.KubernetesIngresses != nil {
		printIngressCheck(p, result.KubernetesIngresses)
	}
	others := ""
	if result.KnativeObjects > 0 {
		others = fmt.Sprintf("Knative objects checked: %d. ", result.KnativeObjects)
	}
	if result.Routes > 0 {
		others += fmt.Sprintf("Routes checked: %d. ", result.Routes)
	}
	if result.Ingresses > 0 || result.KubernetesIngresses == nil {
		others += fmt.Sprintf("Ingresses checked: %d. ", result.Ingresses)
	}
	p.linef("%sProblems: %d.", others, len(result.Problems))
}
