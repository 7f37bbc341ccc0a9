package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kourier/kourier/internal/keyset"
	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/internal/typed"
)

// maxIssuers bounds what every filter chain of the listeners repeats.
const maxIssuers = 64

// LongestRefresh is how often an issuer's keys are fetched at the least. A new key then counts within 30 s, even if a fetch fails.
const LongestRefresh = 15 * time.Second

// Issuer is an entry of jwt-issuers.
type Issuer struct {
	token.Issuer
	// Keys is a JSON Web Key Set with public keys alone. If it is empty, one is fetched at
	// each Refresh: from KeysURL, or if that is empty too, from where the issuer says.
	Keys, KeysURL string
	Refresh       time.Duration
}

// SharesKeysWith reports whether two entries are for one issuer, and take its keys from one place.
func (i Issuer) SharesKeysWith(other Issuer) bool {
	return i.ID == other.ID && i.Keys == other.Keys && i.KeysURL == other.KeysURL
}

// AliasesOf returns the other names of an issuer.
func (c *Config) AliasesOf(name string) (aliases []string) {
	named := c.Issuers[slices.IndexFunc(c.Issuers, func(issuer Issuer) bool { return issuer.Name == name })]
	for _, other := range c.Issuers {
		if other.Name != name && other.SharesKeysWith(named) {
			aliases = append(aliases, other.Name)
		}
	}
	return aliases
}

// loadIssuers lets a bad entry cost only itself. It keeps the last good one of its name.
func (l *Loader) loadIssuers(cfg *Config) (problems []Problem) {
	entries, _ := readList(l.inUse[issuersKey]) // Only a list is ever in use.
	for i := range entries {
		if isEmpty(&entries[i]) {
			continue
		}
		issuer, err := readIssuer(&entries[i])
		sameName := func(other Issuer) bool { return other.Name == issuer.Name }
		usable, instead := err == nil, "it is left out"
		switch last := slices.IndexFunc(l.issuers, sameName); {
		case slices.ContainsFunc(cfg.Issuers, sameName):
			usable, err = false, errors.New("an earlier entry has its name")
		case len(cfg.Issuers) == maxIssuers:
			usable, err = false, fmt.Errorf("the limit is %d issuers", maxIssuers)
		case err != nil && last >= 0:
			issuer, usable, instead = l.issuers[last], true, "keeping its last good value"
		case err != nil:
			l.guess(issuersKey, someHosts)
		}
		if usable {
			cfg.Issuers = append(cfg.Issuers, issuer)
		}
		if err != nil {
			problems = append(problems, Problem{issuersKey, fmt.Sprintf("%s entry %d, %s: %v; %s", issuersKey, i+1, typed.Quote(issuer.Name), err, instead)})
		}
	}
	l.issuers = cfg.Issuers
	return problems
}

// readIssuer returns the name even of a bad entry, if it has one.
func readIssuer(node *yaml.Node) (issuer Issuer, err error) {
	entry, err := fieldsOf(node)
	if err != nil {
		return issuer, err
	}
	name, nameErr := entry.text("name")
	id, idErr := entry.text("issuer")
	uri, uriErr := entry.text("jwks-uri")
	cache, cacheErr := entry.text("cache-duration")
	audiences, audiencesErr := entry.text("audiences")
	issuer.Name, issuer.ID, issuer.KeysURL = strings.ToLower(name), id, uri

	switch err := cmp.Or(entry.only("name", "issuer", "audiences", "jwks-uri", "jwks", "cache-duration"), nameErr, idErr, uriErr, cacheErr, audiencesErr, checkIssuerID(id)); {
	case err != nil:
		return issuer, err
	case len(validation.IsDNS1123Subdomain(issuer.Name)) > 0 || issuer.Name == "none":
		return issuer, errors.New("want a name of letters, digits and hyphens, other than none")
	case entry["audiences"] != nil:
		if issuer.Audiences, err = parseAudiences(audiences, entry["audiences"]); err != nil {
			return issuer, fmt.Errorf("audiences: %w", err)
		}
	}

	switch pasted := entry["jwks"] != nil; {
	case pasted && uri != "":
		return issuer, errors.New("want either jwks-uri or jwks, not both")
	case pasted:
		return issuer, typed.Into(&issuer.Keys)(pastedKeys(entry["jwks"]))
	case uri != "" && !isWebURL(uri):
		return issuer, errors.New("jwks-uri is not an https or http URL, with no user name")
	case uri == "" && !isWebURL(id):
		return issuer, errors.New("want either jwks-uri or jwks, or an issuer that is an https URL, at which they can be discovered")
	}
	refresh, err := parseTimeout(cmp.Or(cache, LongestRefresh.String()))
	if err != nil {
		return issuer, fmt.Errorf("cache-duration: %w", err)
	}
	issuer.Refresh = min(refresh, LongestRefresh)
	return issuer, nil
}

func parseAudiences(text string, written *yaml.Node) (token.Audiences, error) {
	audiences, err := token.ParseAudiences(text)
	switch {
	case strings.EqualFold(text, "none"):
		return nil, errors.New(`leave it out to name none, or write "*" to accept any`)
	case err == nil && written.Kind == yaml.SequenceNode && len(written.Content) != len(audiences):
		return nil, errors.New("want one in each item, with no space or comma in it")
	default:
		return audiences, err
	}
}

// notOneIssuer finds quotes, a pattern, a template's variable, or a second URL.
var notOneIssuer = regexp.MustCompile(`^["'$]|["']$|[*{}<>]|://.*[ ,|;$]`)

// document finds the addresses that people copy in place of an issuer.
var document = regexp.MustCompile(`/\.well-known/(openid-configuration|oauth-authorization-server|jwks)`)

// checkIssuerID refuses what no token would have as its iss claim, which is compared letter for letter.
func checkIssuerID(id string) error {
	switch {
	case id == "" || strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("want an issuer, which is the iss claim of its tokens")
	case notOneIssuer.MatchString(id):
		return fmt.Errorf("the issuer %s is not one iss claim: want it as tokens have it, with no quotes or wildcards, and an entry for each", typed.Quote(id))
	case document.MatchString(id):
		return fmt.Errorf("the issuer %s is the address of a document: want the iss claim of its tokens, which ends before /.well-known", typed.Quote(id))
	default:
		return nil
	}
}

func isWebURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Hostname() != "" && parsed.User == nil
}

// pastedKeys has errors that quote nothing, since a key may be private.
func pastedKeys(node *yaml.Node) (string, error) {
	var written keyset.Set
	var text string
	err := node.Decode(&written) // JSON that is pasted without quotes is a YAML mapping.
	if node.Decode(&text) == nil {
		err = yaml.Unmarshal([]byte(text), &written)
	}
	if err != nil {
		return "", errors.New(`jwks is not a JSON Web Key Set, such as {"keys": [{"kty": "RSA", ...}]}`)
	}
	if slices.ContainsFunc(written.Keys, keyset.Key.IsSecret) {
		return "", errors.New("jwks has a private or a shared key, which anyone who reads this ConfigMap could sign with")
	}
	keys, _, err := written.ForGateways()
	if err != nil {
		return "", fmt.Errorf("jwks %w", err)
	}
	return keys, nil
}
