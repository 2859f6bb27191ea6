// The runbooks that a user may run, and the form that runs one.

import { act, isCurrent, refusalOf } from './api.js';
import { confirm, requestID } from './dialog.js';
import { draw, h } from './dom.js';
import { count, plain, sentence, tally } from './format.js';
import { address, inputPrefix } from './route.js';
import { action, choice, empty, field, isRestricted, listPage, mayAct, notice, pageLink, pagedTable, prose, search, valuesOf } from './widgets.js';

/** @type {Open<Table<Runbook>>} */
export function runbooksPage(route) {
  return listPage('runbooks', h('h1', {}, 'Runbooks'), (runbooks) => (runbooks.total > 0
    ? pagedTable(route, 'from', runbooks, (runbook) => runbook.name, {
      Runbook: ({ name }) => h('a', { href: address('runbooks', name) }, h('strong', {}, name)),
      Description: ({ description = '' }) => plain(description),
      Inputs: ({ inputs = {} }) => Object.keys(inputs).map((name) => h('span', { class: 'tag' }, name)),
      Version: ({ version }) => version,
    })
    : empty('No runbooks', isRestricted() ? 'An admin can allow you some.' : 'A runbook is a job with inputs, which an admin adds with `brine catalog apply`.')));
}

/** @type {Open<RunbookPage>} */
export function runbookPage(route) {
  const head = h('div'), fields = h('div', { class: 'inputs' }), buttons = h('div', { class: 'buttons' }), text = h('div');
  const fault = h('p', { class: 'fault', role: 'alert' });
  /** @type {RunbookPage | undefined} */
  let runbook;
  let id = requestID();
  const form = h('form', {
    class: 'card runbook',
    oninput() {
      id = requestID();
      route.note(valuesOf(form));
    },
    onsubmit(/** @type {Event} */ event) {
      event.preventDefault();
      if (runbook && isCurrent() && mayAct()) test(runOf(runbook)).catch((error) => draw(fault, prose(sentence(refusalOf(error).message))));
    },
  }, fields, fault, buttons);

  /** @param {RunbookPage} shown @returns {Run} */
  function runOf({ name, version, fields: inputs }) {
    const values = valuesOf(form), limit = values.limit.trim();
    return {
      name, if_version: version, limit: limit ? [limit] : undefined,
      inputs: Object.fromEntries(inputs.map((input) => [input.name, values[inputPrefix + input.name]])),
    };
  }

  /** @param {Run} run */
  async function test(run) {
    const { jid } = await act('run', { ...run, test: true, request_id: id });
    sessionStorage.setItem('tested', JSON.stringify({ jid, run }));
    location.hash = address('jobs', jid);
  }

  /** @param {FormField} input */
  function inputField({ name, description, accepts, choices, default: usual }) {
    const key = inputPrefix + name, value = route.query.get(key) ?? usual ?? '';
    const options = choices && Object.fromEntries([...choices.includes(value) ? [] : [''], ...choices].map((option) => [option, option]));
    const input = options ? choice(key, value, options) : h('input', { name: key, value, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' });
    input.required = usual === undefined || !!choices;
    return h('div', {}, field(name, input), h('p', { class: 'faint' }, [description && sentence(description), !choices && sentence(accepts)].filter(Boolean).join(' ')));
  }

  function redraw() {
    const shown = runbook;
    draw(buttons, shown && (mayAct() ? [
      action('Run without a test', () => form.reportValidity() && runForReal(runOf(shown), notice('it has not been tested with these inputs'))),
      h('button', { class: 'primary', disabled: !isCurrent() }, 'Test'),
    ] : h('span', { class: 'faint' }, 'Your user can only look.')));
  }

  return {
    feed: 'runbook', redraw, root: h('div', { class: 'results' }, head, form, text),
    show(latest) {
      const changed = runbook && runbook.version !== latest.version;
      if (changed || !runbook) {
        id = requestID();
        fields.replaceChildren(...latest.fields.map(inputField), h('div', {},
          field('Limit', search('limit', route.get('limit'), 'web1 or G@rack:7')), h('p', { class: 'faint' }, 'A compound target that narrows it, if you like.')));
        draw(head, h('h1', {}, latest.name, ' ', h('span', { class: 'faint' }, `version ${latest.version}`)), h('p', {}, plain(latest.description ?? '')),
          changed && notice('the runbook has changed since you opened this page'));
        draw(text, h('p', { class: 'faint' }, 'A test changes nothing, and shows what would change. You can then run just what you have tested.'),
          h('pre', { class: 'whole', tabindex: 0 }, plain(latest.text ?? '')));
      }
      runbook = latest;
      redraw();
    },
  };
}

/** Offers to run what this tab has tested, with the same inputs and version. @param {Summary} test */
export function runAfterTestButton(test) {
  if (!test.cause?.runbook || test.parent) return null;
  /** @type {{ jid?: string, run?: Run }} */
  const { jid, run } = JSON.parse(sessionStorage.getItem('tested') ?? '{}');
  if (jid !== test.jid || !run) return pageLink('Go to the runbook', address('runbooks', test.cause.runbook));
  const verdict = `${tally(test.counts) || 'no minion has run'}${test.changed === undefined ? '' : `; ${count(test.changed, 'minion')} would change`}`;
  const text = test.status === 'success' ? h('p', {}, `The test has passed: ${verdict}.`) : notice(`the test has not passed: ${verdict}`);
  return action('Run for real', () => runForReal(run, [text, test.notices?.map(notice)]), { kind: 'primary' });
}

/** @param {Run} run @param {Child} tested What is known of how it will go. */
function runForReal(run, tested) {
  const id = requestID(), settings = [...Object.entries(run.inputs), ...run.limit ? [['limit', run.limit[0]]] : []];
  confirm({
    title: `Run ${run.name}?`, verb: 'Run', text: `This runs version ${run.if_version} on the minions that match now.`,
    fields: [h('dl', { class: 'grains' }, settings.map(([name, value]) => [h('dt', {}, name), h('dd', {}, plain(value))])), tested],
    async run() {
      const { jid } = await act('run', { ...run, request_id: id });
      sessionStorage.removeItem('tested'); // The way back leads to no second run.
      location.hash = address('jobs', jid);
    },
  });
}
