package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/kourier/kourier/internal/typed"
)

// format is the value of -o: json, or the command's usual form.
type format struct{ chosen, usual string }

func addFormat(cmd *cobra.Command, usual string) *format {
	f := &format{usual, usual}
	cmd.Flags().VarP(f, "output", "o", usual+" or json")
	return f
}

func (f *format) String() string { return f.chosen }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) (err error) {
	f.chosen, err = typed.Choice(value, f.usual, "json")
	return err
}

// emit prints a value as JSON, or else by usual.
func emit[T any](cmd *cobra.Command, f *format, value T, usual func(*page, T)) error {
	if f.chosen == "json" {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	var p page
	usual(&p, value)
	columns := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(columns, p.String()); err != nil {
		return err
	}
	return columns.Flush()
}

// page is text whose tab-separated columns are aligned when it is printed.
type page struct{ strings.Builder }

func (p *page) linef(format string, args ...any) { fmt.Fprintf(&p.Builder, format+"\n", args...) }

// field prints a labelled value, unless it is empty.
func (p *page) field(label, value string) {
	if value != "" {
		p.linef("%s:\t%s", label, value)
	}
}
