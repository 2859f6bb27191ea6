// Values as people read them.

import { now } from './api.js';

/** In the order of bars and legends. @type {Outcome[]} */
export const outcomes = ['ok', 'failed', 'interrupted', 'timedout', 'down', 'skipped', 'held', 'running', 'pending'];

export const naturally = new Intl.Collator('en', { numeric: true }).compare;

const numbers = new Intl.NumberFormat('en');

/** @param {number} n @param {string} [noun] */
export function count(n, noun) {
  return noun ? `${numbers.format(n)} ${noun}${n === 1 ? '' : 's'}` : numbers.format(n);
}

/** @param {Counts | null | undefined} counts */
export function total(counts) {
  return outcomes.reduce((sum, outcome) => sum + (counts?.[outcome] ?? 0), 0);
}

/** Reads like "8 ok, 1 failed". @param {Counts | null | undefined} counts */
export function tally(counts) {
  return outcomes.filter((outcome) => counts?.[outcome]).map((outcome) => `${count(counts?.[outcome] ?? 0)} ${outcome}`).join(', ');
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(Math.max(ms, 0) / 1000), minutes = Math.floor(seconds / 60), hours = Math.floor(minutes / 60);
  if (ms < 999.5) return `${Math.round(Math.max(ms, 0))} ms`;
  if (ms < 9950) return `${(ms / 1000).toFixed(1)} s`;
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** How long a job has run, if it has started. @param {Summary} job */
export function elapsed(job) {
  return job.started ? duration((job.ended ? Date.parse(job.ended) : now()) - Date.parse(job.started)) : '';
}

const timeFields = /** @type {const} */ ({ hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23', timeZoneName: 'short' });
const timeOfDay = new Intl.DateTimeFormat(undefined, timeFields);
const dateAndTime = new Intl.DateTimeFormat(undefined, { ...timeFields, year: 'numeric', month: 'short', day: 'numeric' });

/** The local time and its zone, with its date unless that is today's. @param {string} time */
export function clock(time) {
  const date = new Date(time), today = date.toDateString() === new Date(now()).toDateString();
  return (today ? timeOfDay : dateAndTime).format(date);
}

/** Gives the times in a message of the master's as all others are shown. @param {string} text */
export function withLocalTimes(text) {
  return text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g, (time) => (Number.isNaN(Date.parse(time)) ? time : clock(time)));
}

/** A terminal's escape sequences, by ECMA-48: colours and moves, a link's or a title's frame, and the short ones. */
const escapes = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2048}(\x07|\x1b\\)|[ -/]*[0-Z\\^-~])|[\x0e\x0f]/g;

/** Drops a terminal's escape sequences, and shows what would reorder or hide text. @param {string} text */
export function plain(text) {
  return text.replace(escapes, '').replace(/\r+\n?/g, '\n').replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, '\ufffd');
}

/** @param {unknown} value @returns {string} */
export function grainText(value) {
  if (Array.isArray(value) && value.every((item) => typeof item !== 'object')) return value.map(grainText).join(', ');
  return plain(typeof value === 'string' ? value : JSON.stringify(value) ?? '');
}

/** Makes a message of the master's a sentence. @param {string} message */
export function sentence(message) {
  const text = withLocalTimes(plain(message));
  const startsWithWord = /^[a-z']+[ ,:]/.test(text); // A name, such as cmd.run or web1, keeps its case.
  return (startsWithWord ? text.charAt(0).toUpperCase() + text.slice(1) : text) + (/[.?]$/.test(text) ? '' : '.');
}

/** Quotes a word for a shell. @param {string} word */
export function quoted(word) {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}
