// Code that is compiled, optimized, and thrown away when its argument changes type.
const step = (sum, value) => (sum * 31 + `${value}`.length + value.valueOf()) % 1000003;
let sum = 0;
for (let turn = 0; turn < 200000; turn++) sum = step(sum, turn < 100000 ? turn : turn / 2);
process.stdout.write(`${sum}\n`);
