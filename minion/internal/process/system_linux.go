package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const clockID = unix.CLOCK_BOOTTIME

// Self names this program even after an upgrade has replaced its file.
func Self() string { return "/proc/self/exe" }

// adopt ties the command to the supervisor: it dies with it, and its orphans become the supervisor's.
func adopt(command *syscall.SysProcAttr) {
	command.Pdeathsig = syscall.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Without it only the group's orphans are ended.
}

// resetSignals undoes what the agent's parent may have ignored or blocked, as nohup does, since commands would
// inherit that. It must run on the thread that starts them.
func resetSignals() {
	const ignored, lastSignal, setSize = 1, 64, 8
	type action struct {
		handler uintptr
		_       [4]uint64 // Room for its flags and mask.
	}
	for signal := uintptr(1); signal <= lastSignal; signal++ {
		var old, standard action
		//nolint:gosec // Package unix has no sigaction, and signal.Reset puts back the very state that is inherited.
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, signal, 0, uintptr(unsafe.Pointer(&old)), setSize, 0, 0)
		if old.handler == ignored {
			//nolint:gosec // Likewise.
			_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, signal,
				uintptr(unsafe.Pointer(&standard)), 0, setSize, 0, 0)
		}
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, new(unix.Sigset_t), nil)
}

// inheritance describes what commands inherit from this thread, and another process can change.
// What cannot be read is the same each time.
func inheritance() string {
	const whoProcess = 1
	scheduling, _ := unix.SchedGetAttr(0, 0)
	ioPriority, _, _ := unix.Syscall(unix.SYS_IOPRIO_GET, whoProcess, 0, 0)
	var cores unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cores)
	description := fmt.Append(nil, scheduling, ioPriority, cores)
	for _, name := range []string{"limits", "oom_score_adj", "cgroup"} {
		setting, _ := os.ReadFile("/proc/self/" + name)
		description = append(description, setting...)
	}
	return string(description)
}

// A stat is what /proc says of a process.
type stat struct {
	descendant
	state                  string
	parent, group, session int
}

func processes() (all []stat) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		line, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // It may have exited.
		// PID (NAME) STATE PARENT GROUP SESSION, where the name may hold anything.
		from := bytes.IndexByte(line, '(')
		to := bytes.LastIndexByte(line, ')')
		if from < 0 || to < from {
			continue
		}
		p := stat{descendant: descendant{pid, string(line[from+1 : to])}}
		_, _ = fmt.Sscan(string(line[to+1:]), &p.state, &p.parent, &p.group, &p.session)
		all = append(all, p)
	}
	return all
}

// descendants returns the supervisor's descendants. The supervisor has adopted every orphan of its command.
func descendants(int) (found []descendant) {
	children := map[int][]stat{}
	for _, p := range processes() {
		children[p.parent] = append(children[p.parent], p)
	}
	for next := children[os.Getpid()]; len(next) > 0; next = next[1:] {
		if next[0].state != "Z" {
			found = append(found, next[0].descendant)
		}
		next = append(next, children[next[0].pid]...)
		delete(children, next[0].pid) // Ids that are used again during the reading must not make a cycle.
	}
	return found
}

// orphaned reports whether a group still runs in a session whose leader is dead.
// Ids are reused, but not both of these together. A leader that lives means
// that the command is another agent's, whose folder this one has a copy of.
func orphaned(group, session int) (found bool) {
	for _, p := range processes() {
		if p.session == session && p.group == session && !dead(p.pid) {
			return false
		}
		found = found || p.session == session && p.group == group
	}
	return found
}

// dead reports whether a process is a zombie, or on its way to being one.
func dead(pid int) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return errors.Is(err, fs.ErrNotExist)
}

// Booted returns when the init process started, which in a container is later than the kernel.
func Booted() (time.Time, error) {
	const startField, tick = 19, 10 * time.Millisecond // The field is counted from the one after the name.
	line, err := os.ReadFile("/proc/1/stat")
	if err != nil {
		return time.Time{}, err
	}
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) <= startField {
		return time.Time{}, errors.New("/proc/1/stat has no start time")
	}
	ticks, err := strconv.ParseInt(string(fields[startField]), 10, 64)
	return time.Now().Add(time.Duration(ticks)*tick - Clock()), err
}
