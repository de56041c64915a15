// A hot loop under a known caller.
const start = process.cpuUsage();
// It dwarfs Node's start, however slow that is.
const until = Math.max(1.5e6, 15 * (start.user + start.system));

function hot(value) {
  while (process.cpuUsage().user < until) {
    for (let round = 0; round < 1e6; round++) value = (Math.imul(value, 1103515245) + 12345) | 0;
  }
  return value;
}

function caller() {
  return hot(1) + 1;
}

caller();
console.log(process.pid);
