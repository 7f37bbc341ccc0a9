package main

import (
	"os"
	"os/exec"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func compile(path string, platform v1.Platform, version string) error {
	// -buildvcs records the commit even where GOFLAGS turns that off.
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=auto", "-ldflags=-s -w -X main.version="+version, "-o", path, "./cmd/kourier")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
