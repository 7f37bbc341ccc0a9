package main

import (
	"github.com/spf13/cobra"

	"github.com/kourier/kourier/internal/controller"
	"github.com/kourier/kourier/internal/source/files"
)

type checkResult struct {
	Ingresses int             `json:"ingresses"`
	Problems  []files.Problem `json:"problems"`
}

func checkCommand() *cobra.Command {
	var flags offlineFlags
	cmd := &cobra.Command{
		Use:   "check PATH...",
		Short: "Find the problems in files, with no cluster",
		Long: `Read files, folders or - (standard input), and print each problem with its file, object and reason.
The exit status is 1 if there is any. Kinds that Kourier does not use are passed over.`,
		Example: "  kourier check examples\n  kubectl get kingress,services,endpointslices,secrets,configmaps -A -o yaml |\n" +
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
	findings, err := o.Problems(cmd.Context())

	places := map[string]files.Place{}
	for _, object := range o.objects {
		places[object.String()] = object.Place
	}
	result := checkResult{Ingresses: report.Ingresses, Problems: append([]files.Problem{}, o.problems...)}
	if !flags.inCluster {
		result.Problems = append(result.Problems, files.CheckProbes(o.objects)...)
	}
	add := func(object, reason, message string) {
		result.Problems = append(result.Problems, files.Problem{Place: places[object], Object: object, Reason: reason, Message: message})
	}
	for _, problem := range report.Settings {
		add("ConfigMap "+o.Environment.SystemNamespace+"/"+problem.ConfigMap(), "InvalidSetting", problem.Message)
	}
	for _, certificate := range report.Certificates {
		// An Ingress has the problems of its own certificates.
		if certificate.Default && certificate.Reason != controller.CertificateExpiring {
			add("Secret "+certificate.Secret.String(), string(certificate.Reason), certificate.Message)
		}
	}
	for _, finding := range findings {
		add("Ingress "+finding.Ingress.String(), finding.Reason, finding.Message)
	}
	return result, err
}

func printCheck(p *page, result checkResult) {
	for _, problem := range result.Problems {
		p.linef("%s", problem)
	}
	p.linef("Ingresses checked: %d. Problems: %d.", result.Ingresses, len(result.Problems))
}
