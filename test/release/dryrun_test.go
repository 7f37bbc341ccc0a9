package release

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

func TestDryRunNeedsTheSecretsThatItWarnsOf(t *testing.T) {
	const app = fixture.Namespace("default")
	ingress, certificate := app.Route("secure", app.To("secure")), fixture.NewCertificate(app.Host("secure"))
	ingress.Spec.TLS = app.TLS("secure", app.Host("secure"))
	fixture.NoError(t, errors.Join(
		cluster.Put(app.Service("secure")), cluster.Put(app.Slice("secure", cluster.NewAddress())),
		cluster.Put(app.Secret("secure", certificate)), cluster.Put(ingress),
	))
	t.Cleanup(func() { fixture.NoError(t, cluster.Remove(ingress)) })

	dryRun := documented(t, "kourier check")
	keyAsKubectlPrintsIt := base64.StdEncoding.EncodeToString(certificate.KeyPEM)[:40]
	if said := run(t, dryRun); strings.Contains(said, "PRIVATE KEY") || strings.Contains(said, keyAsKubectlPrintsIt) || !strings.Contains(said, "Problems: 0") {
		t.Errorf("the dry run says:\n%s", said)
	}
	refused(t, strings.Replace(dryRun, "secrets,", "", 1), "default/secure")
}
