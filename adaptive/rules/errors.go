package rules

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-go/spillway/adaptive"
)

// maxProblems keeps the report on a file that is no rule file at all readable.
const maxProblems = 1000

// Error lists what is wrong with a rule file.
type Error struct {
	File     string
	Problems []Problem // in the order of the file; at most 1,000
	Omitted  int       // problems beyond those
}

// Problem is one mistake in a rule file.
type Problem struct {
	Line, Column int    // from 1; 0 if the file as a whole is at fault
	Field        string // such as "guards.api.quotas[0].rate"; may be empty
	Message      string
}

// Error returns a line for each problem: "file:line:column: field: message".
func (e *Error) Error() string {
	lines := make([]string, 0, len(e.Problems)+1)
	for _, p := range e.Problems {
		line := e.File
		if p.Line > 0 {
			line += fmt.Sprintf(":%d:%d", p.Line, p.Column)
		}
		if p.Field != "" {
			line += ": " + p.Field
		}
		lines = append(lines, line+": "+p.Message)
	}
	if e.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("%s: and %d more", e.File, e.Omitted))
	}
	return strings.Join(lines, "\n")
}

func (e Error) sorted() *Error {
	slices.SortStableFunc(e.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.Field, b.Field))
	})
	return &e
}

// A place is where a setting was written. Places form a tree whose branches are
// the steps of [adaptive.FieldError.Path].
type place struct {
	parent       *place
	label        string // a key, or a list index in brackets
	index        bool
	line, column int
	children     map[string]*place
	unread       bool // it has been reported, and its value was not set
}

func (p *place) adopt(step string, child *place) *place {
	if p.children == nil {
		p.children = map[string]*place{}
	}
	p.children[step] = child
	return child
}

// entry is the step of a path for a map key or a list index.
func entry(key string) string { return "[" + key + "]" }

var plainKey = regexp.MustCompile(`^[\pL\pN_$/-]{1,80}$`)

func (p *place) String() string {
	if p.parent == nil {
		return ""
	}
	before, label := p.parent.String(), p.label
	if !p.index && !plainKey.MatchString(label) {
		label = fmt.Sprintf("%.80q", label)
	}
	if p.index || before == "" {
		return before + label
	}
	return before + "." + label
}

// urlRest matches what follows a scheme in quoted text, where a password may be.
var urlRest = regexp.MustCompile(`://(?:\\.|[^\s"])+`)

func (d *document) report(at *place, message string) {
	if len(d.err.Problems) == maxProblems {
		d.err.Omitted++
		return
	}
	redact := func(text string) string { return urlRest.ReplaceAllString(text, "://…") }
	d.err.Problems = append(d.err.Problems, Problem{at.line, at.column, redact(at.String()), redact(message)})
}

// refuse reports a value that could not be read, once: validation will not
// complain that it is missing.
func (d *document) refuse(at *place, message string) {
	at.unread = true
	d.report(at, message)
}

// leaves takes joined errors apart.
func leaves(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, leaves(part)...)
	}
	return all
}

func fieldErrors(err error) []*adaptive.FieldError {
	var all []*adaptive.FieldError
	for _, leaf := range leaves(err) {
		if fault, ok := errors.AsType[*adaptive.FieldError](leaf); ok {
			all = append(all, fault)
		}
	}
	return all
}

// innerField matches the errors of breaker and degrade, which name a field of
// their own below the path.
var innerField = regexp.MustCompile(`^(?:breaker|degrade): (\w+)(\[\d+\])? (is .*)$`)

// blameAll reports the runtime's errors at the lines that caused them.
func (d *document) blameAll(err error) {
	for _, fault := range fieldErrors(err) {
		for _, cause := range leaves(fault.Err) {
			path := fault.Path
			if m := innerField.FindStringSubmatch(cause.Error()); m != nil {
				path, cause = slices.Concat(path, m[1:2]), errors.New(m[3])
				if m[2] != "" {
					path = append(path, m[2])
				}
			}
			d.blame(path, cause)
		}
	}
}

// blame reports cause at path, or at the nearest place above it that the file has.
func (d *document) blame(path []string, cause error) {
	at := d.root
	for _, step := range path {
		next := at.children[step]
		if next == nil {
			next = &place{parent: at, label: keyFor(step), line: at.line, column: at.column}
			if name, ok := strings.CutPrefix(step, "["); ok {
				name = strings.TrimSuffix(name, "]")
				if _, err := strconv.Atoi(name); err == nil {
					next.label, next.index = step, true
				} else {
					next.label = name
				}
			}
		}
		if at = next; at.unread {
			return
		}
	}
	d.report(at, strings.TrimPrefix(cause.Error(), "limiter: "))
}
