package release

import (
	"errors"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

func TestDryRunNeedsTheSecretsThatItWarnsOf(t *testing.T) {
	const app = fixture.Namespace("default")
	ingress := app.Route("secure", app.To("secure"))
	ingress.Spec.TLS = app.TLS("secure", app.Host("secure"))
	fixture.NoError(t, errors.Join(
		cluster.Put(app.Service("secure")), cluster.Put(app.Slice("secure", cluster.NewAddress())),
		cluster.Put(app.Secret("secure", fixture.NewCertificate(app.Host("secure")))), cluster.Put(ingress),
	))
	t.Cleanup(func() { fixture.NoError(t, cluster.Remove(ingress)) })

	dryRun := documented(t, "kourier check")
	if said := run(t, dryRun); !strings.Contains(said, "Problems: 0") {
		t.Errorf("the dry run says:\n%s", said)
	}
	refused(t, strings.Replace(dryRun, "secrets,", "", 1), "default/secure")
}
