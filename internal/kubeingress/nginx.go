package kubeingress

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
)

// nginx is what ingress-nginx's annotations do to an Ingress here. People change only its class, so one that is not
// honoured must not leave it unguarded, or served at the wrong path.
type nginx struct {
	// denial is why nobody may pass the Ingress's own routes, and closure why nobody may pass any on its hosts.
	denial, closure *problem.Problem
	// rerouted means that its requests are meant to go somewhere that they cannot be sent.
	rerouted bool
	// patterns means that its paths are regular expressions.
	patterns bool
	// isCanary means that it is meant to get only a share of another Ingress's requests. It gets none.
	isCanary bool
	grpc     bool
}

// readNginx returns the annotations that package policy is to read: all but those that are dealt with here.
func (r *reader) readNginx(written map[string]string) map[string]string {
	rest, toHTTPS := map[string]string{}, ""
	for _, key := range slices.Sorted(maps.Keys(written)) {
		known, ofNginx := annotation.OfNginx(key)
		value := strings.TrimSpace(written[key])
		on, notBool := typed.Bool(value)
		// Policy honours the source ranges, and closes the host for what looks like a slip for a guard.
		guard, looksLikeGuard := annotation.GuardMeantBy(key)
		switch effect, ofOthers := annotation.OfOtherController(key, value); {
		case ofOthers && !guard.Synonym:
			// Charts write these for ingress-nginx's sake too, so those that only tune would be reported twice.
			theirs := annotation.Nginx{Name: key[strings.Index(key, "/")+1:], Effect: effect, Instead: "it is another controller's"}
			isOff := value == "" || strings.EqualFold(value, "none") || (notBool == nil && !on)
			if !isOff && !r.asksForWhatIsDone(theirs, value) && (effect != annotation.Tunes || !strings.HasPrefix(key, "ingress.")) {
				r.notHonoured(key, theirs, value)
			}
		case !ofNginx || (looksLikeGuard && (!guard.Unsupported || known.Effect == annotation.Tunes)):
			rest[key] = written[key]
		case value == "": // ingress-nginx passes over it too.
		case strings.HasSuffix(known.Name, "ssl-redirect") && notBool != nil:
			r.Problems.Addf(problem.AnnotationIgnored, "annotation %s is %s: %v", typed.Quote(key), typed.Quote(value), notBool)
		case known.Name == "force-ssl-redirect":
			if on {
				toHTTPS = "true"
			}
		case known.Name == "ssl-redirect":
			if !on {
				toHTTPS = cmp.Or(toHTTPS, "false") // The other one wins, and is sorted before it.
			}
		case known.Name == "backend-protocol" && strings.EqualFold(value, "grpc"):
			r.nginx.grpc = true
		case r.asksForWhatIsDone(known, value):
		default:
			r.notHonoured(key, known, value)
		}
	}
	if ours := annotation.Prefix + annotation.HTTPSRedirect; toHTTPS != "" && rest[ours] == "" {
		rest[ours] = toHTTPS
	}
	return rest
}

// asksForWhatIsDone is so of an annotation whose value changes nothing, or turns off what Kourier does not do anyway.
func (r *reader) asksForWhatIsDone(known annotation.Nginx, value string) bool {
	on, notBool := typed.Bool(value)
	switch off := notBool == nil && !on; known.Name {
	case "backend-protocol":
		return strings.EqualFold(value, "http")
	case "rewrite-target": // ingress-nginx rewrites nothing if the target is the path.
		return r.allPathsAre(value)
	case "use-regex":
		return off || r.allPathsAre("/")
	case "enable-global-auth":
		return notBool == nil && on == r.cfg.Authorization.Enabled()
	case "proxy-body-size", "proxy-max-temp-file-size":
		return value == "0"
	case "proxy-buffering", "proxy-request-buffering", "auth-tls-verify-client":
		return strings.EqualFold(value, "off")
	case "canary", "enable-cors", "enable-modsecurity", "enable-owasp-core-rules", "from-to-www-redirect", "service-upstream", "ssl-passthrough":
		return off
	default:
		return false
	}
}

func (r *reader) allPathsAre(text string) bool {
	for i, rule := range r.spec.Rules {
		if slices.ContainsFunc(pathsOf(rule, i), func(p path) bool { return cmp.Or(p.Path, "/") != text }) {
			return false
		}
	}
	return r.spec.DefaultBackend == nil || text == "/"
}

// notHonoured never quotes the value, which may hold a credential.
func (r *reader) notHonoured(key string, known annotation.Nginx, value string) {
	isCanary, _ := strconv.ParseBool(value) // As for ingress-nginx, any other word is false.
	on, notBool := typed.Bool(value)
	_, ofNginx := annotation.OfNginx(key)
	name := typed.Quote(key)
	if known.Name == "enable-global-auth" && (on || notBool != nil) && !r.cfg.Authorization.Enabled() { // It asks for an authorizer, and the operator has none.
		known.Effect = annotation.GuardsPaths
	}
	switch {
	case known.Name == "canary" && isCanary:
		r.nginx.isCanary = true
		r.Problems.Addf(problem.NotHonoured, "annotation %s is not honoured, so this Ingress gets no requests; %s", name, known.Advice())
	case known.Effect == annotation.Tunes:
		r.Problems.Addf(problem.AnnotationIgnored, "annotation %s does nothing here; %s", name, known.Advice())
	case known.Effect == annotation.Reroutes:
		r.nginx.rerouted, r.nginx.patterns = true, r.nginx.patterns || (ofNginx && (known.Name == "use-regex" || known.Name == "rewrite-target"))
		r.Problems.Addf(problem.NotHonoured, "annotation %s is not honoured, so requests get 503 until it is removed; %s", name, known.Advice())
	default:
		guard := problem.New(problem.NotHonoured, "annotation %s may guard the host, and is not honoured; %s. Remove it once the host has the guards that it needs", name, known.Advice())
		if r.nginx.denial != nil { // Package link reports the first.
			r.Problems.Add(*guard)
		}
		if r.nginx.denial = cmp.Or(r.nginx.denial, guard); known.Effect == annotation.GuardsHost {
			r.nginx.closure = problem.New(problem.NotHonoured, "annotation %s of %s guards the whole host, and is not honoured", name, owner.Describe(r.Name))
		}
	}
}
