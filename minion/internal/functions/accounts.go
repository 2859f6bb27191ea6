package functions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/brine/brine/minion/internal/process"
)

// A static binary reads only the files in /etc. So users and groups are asked of
// getent(1) and id(1), which also know those of a directory such as LDAP.

const lookUpTime = 10 * time.Second

// An account is a user of this machine.
type account struct {
	name, home, shell string
	uid, gid          uint32
}

func (a account) variables() map[string]string {
	return map[string]string{"HOME": a.home, "USER": a.name, "LOGNAME": a.name, "SHELL": cmp.Or(a.shell, "/bin/sh")}
}

var knownOwnAccount atomic.Pointer[account]

// ownAccount returns the agent's account. It is looked up only until a lookup succeeds.
func ownAccount(ctx context.Context) (account, error) {
	if known := knownOwnAccount.Load(); known != nil {
		return *known, nil
	}
	own, err := lookUpUser(ctx, strconv.Itoa(os.Geteuid()))
	if err == nil {
		knownOwnAccount.Store(&own)
	}
	return own, err
}

// lookUpUser finds a user by name or number.
func lookUpUser(ctx context.Context, name string) (account, error) {
	fields := strings.Split(ask(ctx, "getent", "passwd", "--", name), ":")
	if len(fields) != 7 { // There may be no getent.
		found, err := user.Lookup(name)
		if err != nil {
			found, err = user.LookupId(name)
		}
		if err != nil {
			return account{}, fmt.Errorf("this minion has no user %.40q; name one that it has", name)
		}
		fields = []string{found.Username, "", found.Uid, found.Gid, "", found.HomeDir, ""}
	}
	a := account{name: fields[0], home: fields[5], shell: fields[6]}
	_, err := fmt.Sscan(fields[2]+" "+fields[3], &a.uid, &a.gid)
	return a, err
}

// lookUpGroup returns the id of a group's name, or a number as it is.
func lookUpGroup(ctx context.Context, name string) (uint32, error) {
	number := name
	if fields := strings.Split(ask(ctx, "getent", "group", "--", name), ":"); len(fields) == 4 {
		number = fields[2]
	} else if group, err := user.LookupGroup(name); err == nil {
		number = group.Gid
	}
	gid, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("this minion has no group %.40q; name one that it has", name)
	}
	return uint32(gid), nil
}

// groups returns the ids of all groups that the user is a member of.
func (a account) groups(ctx context.Context) (ids []uint32, err error) {
	for text := range strings.FieldsSeq(ask(ctx, "id", "-G", "--", a.name)) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("the groups of %s cannot be listed; "+
			"check that `id -G %[1]s` works on this minion", a.name)
	}
	return ids, nil
}

// ask returns a program's one line, or "" if it fails.
func ask(ctx context.Context, argv ...string) string {
	env := []string{"PATH=" + completePath(os.Getenv("PATH"))}
	answer, err := process.Query(ctx, lookUpTime, env, argv...)
	if err != nil || answer.Code != 0 {
		return ""
	}
	return strings.TrimSpace(answer.Stdout)
}

// become returns the credentials of a user and a group, or nil if they are the agent's own. An empty name or group
// stands for the default. If the user is not the agent's, become changes vars into that user's environment.
func become(ctx context.Context, name, group string, vars map[string]string) (*syscall.Credential, error) {
	a, err := lookUpUser(ctx, cmp.Or(name, strconv.Itoa(os.Geteuid())))
	if err == nil && group != "" {
		a.gid, err = lookUpGroup(ctx, group)
	}
	sameUser := int(a.uid) == os.Geteuid()
	switch {
	case err != nil:
		return nil, err
	case sameUser && (group == "" || int(a.gid) == os.Getegid()):
		return nil, nil
	case os.Geteuid() != 0:
		return nil, fmt.Errorf("only root can become %q; run brine-minion as root", cmp.Or(name, group))
	case !sameUser:
		forOtherUser(vars)
		maps.Copy(vars, a.variables())
	}
	groups, err := a.groups(ctx)
	return &syscall.Credential{Uid: a.uid, Gid: a.gid, Groups: groups}, err
}
