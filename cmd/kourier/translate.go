package main

import (
	"encoding/json"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/internal/xds"
)

type translation struct {
	Listeners []json.RawMessage `json:"listeners"`
	// Listeners only name their Managers and these Filters.
	Managers  []json.RawMessage `json:"managers,omitempty"`
	Filters   []json.RawMessage `json:"filters"`
	Scopes    []json.RawMessage `json:"scopes,omitempty"`
	Tables    []json.RawMessage `json:"tables"`
	Clusters  []json.RawMessage `json:"clusters"`
	Endpoints []json.RawMessage `json:"endpoints,omitempty"`
	Secrets   []json.RawMessage `json:"secrets,omitempty"`
}

func translateCommand() *cobra.Command {
	var flags offlineFlags
	cmd := &cobra.Command{
		Use:   "translate PATH...",
		Short: "Print the Envoy configuration that files would be served as",
		Long: `Read files, folders or - (standard input), and print the resources that a gateway would get.
Private keys are left out. kourier check says why anything else is missing.`,
		Example: "  kourier translate examples -o json | jq '.clusters[].name'",
		Args:    cobra.MinimumNArgs(1),
	}
	flags.add(cmd)
	output := addFormat(cmd, "yaml")
	plain := cmd.Flags().Bool("plain", false, "print the one route table of an older or state-of-the-world gateway")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		o, err := flags.loadWhole(cmd, paths)
		if err != nil {
			return err
		}
		defer o.stop()
		result, err := translate(o.Store, !*plain)
		if err != nil {
			return err
		}
		if output.chosen == "json" {
			return emit(cmd, output, result, nil)
		}
		text, err := yaml.Marshal(result)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}

func translate(store *xds.Store, scoped bool) (translation, error) {
	var t translation
	for kind, list := range map[xds.Kind]*[]json.RawMessage{
		xds.Listener: &t.Listeners, xds.Extension: &t.Filters, xds.Scope: &t.Scopes, xds.Table: &t.Tables,
		xds.Cluster: &t.Clusters, xds.Endpoints: &t.Endpoints, xds.Secret: &t.Secrets,
	} {
		for _, resource := range store.List(kind, scoped) {
			message, err := resource.Any().UnmarshalNew()
			if err != nil {
				return t, err
			}
			if secret, ok := message.(*tlsv3.Secret); ok {
				redact(secret.GetTlsCertificate())
			}
			text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
			if err != nil {
				return t, err
			}
			if extension, ok := message.(*corev3.TypedExtensionConfig); ok && extension.GetTypedConfig().MessageIs(&hcmv3.HttpConnectionManager{}) {
				t.Managers = append(t.Managers, text)
			} else {
				*list = append(*list, text)
			}
		}
	}
	return t, nil
}

func redact(certificate *tlsv3.TlsCertificate) {
	if provider := certificate.GetPrivateKeyProvider(); provider != nil {
		provider.ConfigType = nil
	}
	if certificate.GetPrivateKey() != nil {
		certificate.PrivateKey.Specifier = &corev3.DataSource_InlineString{InlineString: "[redacted]"}
	}
}
