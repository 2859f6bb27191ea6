package functions

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// become returns the credentials of a user, or nil for the agent's own, and
// replaces vars with an environment that is the user's and leaks none of the agent's.
func become(ctx context.Context, name string, vars map[string]string) (*syscall.Credential, error) {
	account, groups, err := lookUp(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("runas: this minion has no user %q; name one that it has", name)
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("runas: user %q: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	if int(ids[0]) == os.Geteuid() {
		return nil, nil
	}
	if os.Geteuid() != 0 {
		return nil, fmt.Errorf("runas: only root can become %q; run brine-minion as root", name)
	}
	for key := range vars {
		if key != "PATH" && key != "LANG" && key != "TZ" && !strings.HasPrefix(key, "LC_") {
			delete(vars, key)
		}
	}
	vars["HOME"], vars["USER"], vars["LOGNAME"] = account.HomeDir, name, name
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

func lookUp(ctx context.Context, name string) (*user.User, []string, error) {
	if account, err := user.Lookup(name); err == nil {
		groups, err := account.GroupIds()
		return account, groups, err
	}
	fields, err := getent(ctx, "passwd", name)
	if err != nil || len(fields) < 7 {
		return nil, nil, errors.Join(err, user.UnknownUserError(name))
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTime)
	defer cancel()
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", name).Output()
	return &user.User{Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, strings.Fields(string(groups)), err
}

const lookUpTime = 10 * time.Second

// getent asks the system about names from a directory, since a static binary reads only the files in /etc.
func getent(ctx context.Context, database, name string) (fields []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookUpTime)
	defer cancel()
	entry, err := exec.CommandContext(ctx, "getent", database, "--", name).Output()
	return strings.Split(string(entry), ":"), err
}
