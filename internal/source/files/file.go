package files

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// File is what one file holds.
type File struct {
	Name    string
	Objects []Object
	// Manifests are the objects of package manifest. Only Read looks for them.
	Manifests []Object
	Problems  []Problem
	// Broken means that some of it could not be read.
	Broken bool
	// onlyAPIBroken narrows that to objects of the Gateway API, and Kubernetes' Ingresses.
	onlyAPIBroken bool
	// Count is that of its objects of any kind. Empty means that it has no bytes, or a list of nothing.
	Count int
	Empty bool
}

// StandardInput is the name of the File for the path "-".
const StandardInput = "standard input"

// Object is a Kubernetes object and where it was written.
type Object struct {
	metav1.Object
	Kind string
	Place
}

// String names the object, and so identifies it.
func (o Object) String() string {
	if o.GetName() == "" {
		return o.Kind
	}
	return o.Kind + " " + strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
}

// Place is a file and, unless it is zero, a line.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Problem is something wrong with a file or an object in it.
type Problem struct {
	Place
	Object  string `json:"object,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	return strings.Join(slices.DeleteFunc([]string{p.Place.String(), p.Object, p.Reason, p.Message}, func(s string) bool { return s == "" }), ": ")
}

// Read reads files, folders of them, and standard input for "-".
func (r Reading) Read(paths []string, stdin io.Reader) ([]File, error) {
	r.kinds = kindsWithManifests
	var all []File
	for _, path := range paths {
		if path == "-" {
			text, err := readLimited(stdin)
			all = append(all, r.decodeText(StandardInput, text, err))
			continue
		}
		found, err := walk(path, func(string) error { return nil })
		if err != nil {
			return nil, err
		}
		if len(found.files) == 0 {
			return nil, fmt.Errorf("%s has no .yaml, .yml or .json files", path)
		}
		for _, file := range found.files {
			text, err := found.read(file)
			all = append(all, r.decodeText(file.name, text, err))
		}
	}
	return all, nil
}

// Merge returns the objects of all the files. Of two with the same name, the first counts.
func Merge(all []File) (objects []Object, duplicates []Problem) {
	first := map[string]Place{}
	for _, file := range all {
		for _, object := range file.Objects {
			if place, seen := first[object.String()]; !seen {
				first[object.String()] = object.Place
				objects = append(objects, object)
			} else if place != object.Place && object.Kind != namespaceKind {
				duplicates = append(duplicates, Problem{object.Place, object.String(), "Duplicate", "not used, because " + place.String() + " defines it too"})
			}
		}
	}
	return objects, duplicates
}

func readFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readLimited(file)
}

func readLimited(reader io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(reader, maxJSONListBytes+1))
	if len(text) > maxJSONListBytes {
		return nil, errSize
	}
	return text, err
}
