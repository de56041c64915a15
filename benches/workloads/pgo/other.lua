-- Objects with methods, a sieve, edit distances and text substitution.
local Point = {}
Point.__index = Point
function Point.new(x, y) return setmetatable({ x = x, y = y }, Point) end
function Point:plus(other) return Point.new(self.x + other.x, self.y + other.y) end
local at, step = Point.new(0, 0), Point.new(0.5, 2)
for _ = 1, 400000 do at = at:plus(step) end

local composite, primes = {}, 0
for i = 1, 1000000 do composite[i] = false end
for i = 2, #composite do
  if not composite[i] then
    primes = primes + 1
    for j = i * i, #composite, i do composite[j] = true end
  end
end

local a, b, row = ("kitten on a mat "):rep(40), ("sitting in a hat"):rep(40), {}
for j = 0, #b do row[j] = j end
for i = 1, #a do
  local corner = row[0]
  row[0] = i
  for j = 1, #b do
    corner, row[j] = row[j], math.min(row[j] + 1, row[j - 1] + 1, corner + (a:byte(i) == b:byte(j) and 0 or 1))
  end
end
print(at.x, primes, row[#b], #a:rep(300):gsub("%a+", string.upper))
