package config_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/pkg/config"
)

// data is a ConfigMap's, or the environment.
type data map[string]string

func (d data) lookup(name string) (string, bool) {
	value, set := d[name]
	return value, set
}

func newLoader(t *testing.T, variables data) *config.Loader {
	t.Helper()
	env, err := config.NewEnvironment(variables.lookup)
	if err != nil {
		t.Fatal(err)
	}
	return config.NewLoader(env)
}

func mustLoad(t *testing.T, loader *config.Loader, written data) config.Config {
	t.Helper()
	cfg, problems := loader.Load(written, nil)
	if len(problems) > 0 {
		t.Fatalf("loading %v: %v", written, problems)
	}
	return cfg
}

func wantProblem(t *testing.T, problems []config.Problem, key, text string) {
	t.Helper()
	if !slices.ContainsFunc(problems, func(p config.Problem) bool { return p.Key == key && strings.Contains(p.Message, text) }) {
		t.Errorf("problems are %q, want one of %s with %q", problems, key, text)
	}
}
