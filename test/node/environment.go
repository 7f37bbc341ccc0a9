package node

import (
	"fmt"
	"strconv"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/test/rig"
)

func (p *pod) environment(spec corev1.Container) ([]string, error) {
	kubeconfig, err := p.kubeconfig()
	if err != nil {
		return nil, err
	}
	env := []string{
		"GODEBUG=netdns=go", // The C library might ask a resolver outside the rig.
		"KUBECONFIG=" + kubeconfig,
	}
	fields := map[string]string{
		"metadata.name": p.object.Name, "metadata.namespace": p.object.Namespace,
		"status.podIP": p.host.IP.String(), "status.hostIP": rig.NodeIP,
	}
	for _, variable := range spec.Env {
		switch source := variable.ValueFrom; {
		case source == nil:
		case source.FieldRef != nil && fields[source.FieldRef.FieldPath] != "":
			variable.Value = fields[source.FieldRef.FieldPath]
		case source.ResourceFieldRef != nil && source.ResourceFieldRef.Resource == "limits.memory":
			variable.Value = strconv.FormatInt(spec.Resources.Limits.Memory().Value(), 10)
		default:
			return nil, fmt.Errorf("the node cannot fill in %s from %v", variable.Name, source)
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env, nil
}

// kubeconfig returns the file that takes the place of a mounted token.
func (p *pod) kubeconfig() (string, error) {
	account, cluster := p.object.Spec.ServiceAccountName, p.node.cluster
	switch {
	case !p.node.opts.ServiceAccounts:
		return p.node.kubeconfig, nil
	case account == "":
		return "", nil
	}
	token, err := cluster.Kube.CoreV1().ServiceAccounts(p.object.Namespace).CreateToken(p.wanted, account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return cluster.Kubeconfig(token.Status.Token), nil
}
