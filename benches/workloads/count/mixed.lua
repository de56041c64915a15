-- Objects, closures, sorting, patterns and arithmetic.
local Queue = {}
Queue.__index = Queue
function Queue.new() return setmetatable({ first = 1, last = 0 }, Queue) end
function Queue:push(value) self.last = self.last + 1; self[self.last] = value end
function Queue:pop()
  local value = self[self.first]
  self[self.first], self.first = nil, self.first + 1
  return value
end

local function primes(limit)
  local crossed, found = {}, 0
  for n = 2, limit do
    if not crossed[n] then
      found = found + 1
      for multiple = n * n, limit, n do crossed[multiple] = true end
    end
  end
  return found
end

local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end

local total = 0
for round = 1, 32 do
  local queue, words, lengths = Queue.new(), {}, {}
  for i = 1, 20000 do queue:push(string.format("%x-%d", i * 7919 % 65521, round)) end
  for i = 1, 20000 do words[i] = queue:pop() end
  table.sort(words, function(a, b) return a > b end)
  for word in table.concat(words, " "):gmatch("%x+") do lengths[#word] = (lengths[#word] or 0) + 1 end
  total = total + lengths[4] + primes(100000) + fibonacci(25)
end
print(total)
