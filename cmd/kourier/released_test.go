package main

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/kourier/kourier/internal/debug"
	"github.com/kourier/kourier/internal/explain"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// testdata/released.txt lists what the release offers. Lines may be added for a new release, and none is ever removed.
// The metrics have a list of their own in test/e2e, where they can be scraped.
func TestAllThatWasReleasedRemains(t *testing.T) {
	offered := slices.Concat(flagLines(), variableLines(), logFieldLines(t), []string{"status-annotation " + status.HostsAnnotation},
		fieldLines("check", reflect.TypeFor[checkResult]()), fieldLines("translate", reflect.TypeFor[translation]()),
		fieldLines("status", reflect.TypeFor[debug.Status]()), fieldLines("version", reflect.TypeFor[build]()),
		fieldLines("request", reflect.TypeFor[explain.Request]()), fieldLines("explain", reflect.TypeFor[explain.Answer]()))

	for line := range strings.Lines(string(fixture.Must(os.ReadFile("testdata/released.txt")))) {
		line = strings.TrimSpace(line)
		remains := slices.Contains(offered, line)
		if kind, name, _ := strings.Cut(line, " "); objectWith[kind] != "" {
			// A name with a slip in it must be complained of, and the name itself must not.
			remains = !isUnknown(t, objectWith[kind], name) && isUnknown(t, objectWith[kind], name+"x")
		}
		if !remains {
			t.Errorf("this was released, and is gone or has changed: %s", line)
		}
	}
}

var objectWith = map[string]string{
	"key":        `{apiVersion: v1, kind: ConfigMap, metadata: {name: config-kourier}, data: {%s: ""}}`,
	"annotation": `{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress, metadata: {name: a, annotations: {%s: ""}}}`,
}

func isUnknown(t *testing.T, object, name string) bool {
	out, _ := run(t, fmt.Sprintf(object, name), "check", "-", "-o", "json")
	var result checkResult
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return strings.Contains(fmt.Sprint(result.Problems), "unknown")
}

func flagLines() (lines []string) {
	root := rootCommand()
	for _, cmd := range append(root.Commands(), root) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("flag %s --%s %s", cmd.Name(), f.Name, f.Value.Type())))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("flag %s -%s for --%s", cmd.Name(), f.Shorthand, f.Name))
			}
		})
	}
	return lines
}

func variableLines() (lines []string) {
	fixture.Must(config.NewEnvironment(func(name string) (string, bool) {
		lines = append(lines, "variable "+name)
		return "1", true
	}))
	return lines
}

func logFieldLines(t *testing.T) (lines []string) {
	out := fixture.Must(run(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: config-kourier}, data: {service-access-log-format: json}}", "translate", "-"))
	for _, match := range regexp.MustCompile(`(\w+): '%`).FindAllStringSubmatch(out, -1) {
		lines = append(lines, "json log."+match[1])
	}
	return lines
}

// fieldLines lists the JSON fields under a type, each with the kind of its value.
func fieldLines(path string, of reflect.Type) (lines []string) {
	for of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(of) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			lines = append(lines, fmt.Sprintf("json %s.%s %s", path, name, field.Type.Kind()))
			lines = append(lines, fieldLines(path+"."+name, field.Type)...)
		}
	}
	return lines
}
