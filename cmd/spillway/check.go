package main

import (
	"flag"
	"fmt"
	"io"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/rules"
)

const checkUsage = `Usage: spillway check FILE

Reads a rule file in YAML or JSON. If it is good, says what each guard will do
and prints the rules in standard form, with aliases written out. If not, prints
every error and exits with 1.

The stores "redis" and "etcd" are known, and a quota that its store cannot serve
is an error. Nothing is contacted.
`

func check(args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("check", flag.ContinueOnError)
	if err := parseFlags(flags, args, checkUsage, stdout); err != nil {
		return err
	}
	if flags.NArg() != 1 {
		return usagef("check takes one file")
	}
	offline, err := offlineStores()
	if err != nil {
		return err
	}
	config, err := rules.Check(flags.Arg(0), adaptive.Config{Stores: offline})
	if err != nil {
		return err
	}
	text, err := rules.Format(config)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout, "# These rules are valid.\n%s#\n# Settings that are not shown have their defaults.\n%s", explain(config), text)
	return err
}
