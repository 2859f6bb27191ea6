package batches

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// addValues gives a dispatch what is only for its minion, and only if its call uses that.
func (r *runner) addValues(d *bus.Dispatch, target string, try batch.Try) error {
	origin, try := r.job.OriginOf(try)
	set, plan := origin.Values, &origin.Plan
	if set == nil || plan.IsRevert(try.Call) {
		return nil
	}
	call := plan.Calls[try.Call]
	host := plan.Host(target, try)
	share := set.Share(host)
	if fault := set.Share(target).Fault; fault != "" {
		return errors.New(fault)
	}
	if share.Fault != "" {
		return fmt.Errorf("for the run_on minion %s, %s", host, share.Fault)
	}
	if len(call.EnvFrom) > 0 {
		d.Env = map[string]string{}
		for name, source := range call.EnvFrom {
			d.Env[name] = set.Share(target).Env[source]
		}
	}
	if call.ReadsData() && plan.Runs(try) > 0 {
		d.Values = &bus.Values{Data: r.data.Data(set, share)}
		if call.IsTemplate() {
			d.Values.Pins = share.Pins
			d.Values.Inputs = origin.Spec.TemplateInputs
		}
	}
	if len(share.Secrets) == 0 || !usesStoredSecrets(plan, try) {
		return nil
	}
	return r.addSecrets(d, set.SealedFor(host))
}

// addSecrets never changes the map that a dispatch has, which it may share with others.
func (r *runner) addSecrets(d *bus.Dispatch, sealed [][]byte) error {
	for _, one := range sealed {
		values, err := r.batches.opts.UnsealStored(one)
		if err != nil {
			return err
		}
		maps.Copy(values, d.Secrets)
		d.Secrets = values
	}
	return nil
}

// withoutSecrets are the functions that run no command of the user's, and so have no use for a secret.
var withoutSecrets = []string{
	"archive.extracted", "cp.get_file", "data.get", "data.items", batch.Fetch,
	"file.absent", "file.directory", "file.stats", "file.symlink",
	"grains.get", "grains.item", "grains.items", "grains.setval", "network.connect",
	"pkg.list_pkgs", "pkg.version", "saltutil.find_job", "saltutil.kill_job", "saltutil.refresh_grains",
	"saltutil.running", "saltutil.term_job", "service.status", "sys.doc", "sys.list_functions",
	"test.arg", "test.echo", "test.ping", "test.sleep", "test.version",
}

// masksSecrets are the functions that need a secret only to blank it out of a service's log or answer.
var masksSecrets = []string{
	"http.query",
	"service.disable", "service.enable", "service.reload", "service.restart", "service.start", "service.stop",
}

func usesStoredSecrets(plan *batch.Plan, try batch.Try) bool {
	call := plan.Calls[try.Call]
	switch {
	case plan.Test:
		return call.Fun == "file.managed"
	case plan.IsRevert(try.Call):
		return false
	case plan.Runs(try) == 0 || plan.Salt: // It is a guard, or Salt may make the call.
		return true
	case slices.Contains(masksSecrets, call.Fun): // The minion has had them already.
		wasSent := func(earlier batch.Call) bool { return earlier.RunOn == call.RunOn && usesSecrets(earlier) }
		return slices.ContainsFunc(plan.Calls[:try.Call], wasSent)
	default:
		return usesSecrets(call)
	}
}

// usesSecrets is true of every file.managed, since the old file may hold a secret that its diff must not show.
func usesSecrets(call batch.Call) bool {
	return !slices.Contains(withoutSecrets, call.Fun) && !slices.Contains(masksSecrets, call.Fun)
}
