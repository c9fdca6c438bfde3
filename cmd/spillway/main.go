// Spillway checks rule files, and puts overload protection in front of an HTTP
// service written in any language.
//
//	spillway check rules.yaml
//	spillway proxy --upstream http://127.0.0.1:9000 --rules rules.yaml
//
// Run "spillway help" for the rest, or read docs/command.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"github.com/spillway-go/spillway/adaptive/rules"
)

const usage = `Spillway keeps a service useful when more is asked of it than it can do.

Usage:
  spillway proxy --upstream URL [flags]   protect an HTTP service
  spillway check FILE                     print a rule file's rules, or its errors
  spillway schema                         print the JSON Schema of rule files
  spillway version                        print the version

Run "spillway proxy --help" or "spillway check --help" for more.
`

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	// go-redis logs every failed dial; the runtime reports a store's health once.
	logging.Disable()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run returns the exit status: 1 for a failure and 2 for a wrong command line.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		fmt.Fprint(stderr, usage)
		return 2
	}
	var err error
	help := "spillway " + args[0] + " --help"
	switch args[0] {
	case "proxy":
		err = proxy(ctx, args[1:], stdout, stderr)
	case "check":
		err = check(args[1:], stdout)
	case "schema":
		_, err = io.WriteString(stdout, rules.Schema())
	case "version", "--version", "-version":
		_, err = fmt.Fprintf(stdout, "spillway %s (rule format %d, %s)\n", version(), rules.Version, runtime.Version())
	case "help", "--help", "-help", "-h":
		if len(args) > 1 && (args[1] == "proxy" || args[1] == "check") {
			return run(ctx, []string{args[1], "--help"}, stdout, stderr)
		}
		_, err = io.WriteString(stdout, usage)
	default:
		err, help = usagef("the first argument must be proxy, check, schema, version or help"), "spillway help"
	}
	switch {
	case err == nil || errors.Is(err, flag.ErrHelp):
		return 0
	case errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "spillway: %v\nRun %q for usage.\n", err, help)
		return 2
	case errors.As(err, new(*rules.Error)):
		fmt.Fprintln(stderr, err) // editors know lines that begin with the file
	default:
		fmt.Fprintln(stderr, "spillway:", err)
	}
	return 1
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return "(unknown)"
}

// parseFlags prints the overview and the flags if help is asked for.
func parseFlags(flags *flag.FlagSet, args []string, overview string, stdout io.Writer) error {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if !errors.Is(err, flag.ErrHelp) {
		if err != nil {
			return usageError{err}
		}
		return nil
	}
	fmt.Fprint(stdout, overview)
	flags.VisitAll(func(f *flag.Flag) {
		value, text := flag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" {
			text += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(stdout, "  --%s %s\n      %s\n", f.Name, value, text)
	})
	return err
}
