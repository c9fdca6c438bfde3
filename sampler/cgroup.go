package sampler

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// cgroup finds the directories whose limits bind this process, for one controller.
type cgroup struct {
	files      fs.FS  // the root of the file system
	controller string // "cpu" or "memory"

	membership string   // /proc/self/cgroup when the fields below were worked out
	v1         bool     // whether the controller is on a version 1 hierarchy
	dirs       []string // the process's own group, then each visible ancestor
}

// locate brings v1 and dirs up to date. The mount table can be long, so it is
// read again only when the process has moved to another group.
func (g *cgroup) locate() error {
	membership, err := readOptional(g.files, "proc/self/cgroup")
	if err != nil || membership == g.membership {
		return err
	}
	mounts, err := readOptional(g.files, "proc/self/mountinfo")
	if err != nil {
		return err
	}
	group, v1 := groupOf(membership, g.controller)
	g.membership, g.v1, g.dirs = membership, v1, nil
	for line := range strings.Lines(mounts) {
		if root, point, ok := g.parseMount(line); ok {
			g.dirs = append(g.dirs, ancestry(group, root, point)...)
		}
	}
	return nil
}

// groupOf picks the controller's group from lines of "id:controllers:path".
// A controller that version 1 lists is absent from version 2, so version 1 wins.
func groupOf(membership, controller string) (group string, v1 bool) {
	for line := range strings.SplitSeq(membership, "\n") {
		fields := strings.SplitN(line, ":", 3)
		switch {
		case len(fields) < 3:
		case listed(fields[1], controller):
			return fields[2], true
		case fields[0] == "0":
			group = fields[2]
		}
	}
	return group, false
}

// parseMount reads a mountinfo line, "id parent device root point options
// [tags] - type source superoptions", if it mounts the controller's hierarchy.
func (g *cgroup) parseMount(line string) (root, point string, ok bool) {
	before, after, _ := strings.Cut(line, " - ")
	mount, system := strings.Split(before, " "), strings.Fields(after)
	if len(mount) < 5 || len(system) < 2 {
		return "", "", false
	}
	if g.v1 {
		ok = system[0] == "cgroup" && listed(system[len(system)-1], g.controller)
	} else {
		ok = system[0] == "cgroup2"
	}
	if !ok {
		return "", "", false
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	return unescape.Replace(mount[3]), unescape.Replace(mount[4]), true
}

// ancestry lists the directories of group and its ancestors in a mount that
// shows the subtree root at point. It is empty if the group lies outside it.
func ancestry(group, root, point string) []string {
	below, ok := strings.CutPrefix(group+"/", strings.TrimSuffix(root, "/")+"/")
	if !ok || group == "" || slices.Contains(strings.Split(below, "/"), "..") {
		return nil
	}
	var dirs []string
	for dir := path.Clean("/" + below); ; dir = path.Dir(dir) {
		dirs = append(dirs, path.Join(".", point, dir))
		if dir == "/" {
			return dirs
		}
	}
}

func listed(commaSeparated, name string) bool {
	return slices.Contains(strings.Split(commaSeparated, ","), name)
}
