-- Trees, sorting and string building.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end
local function size(node)
  return node[1] and 1 + size(node[1]) + size(node[2]) or 1
end
local total = 0
for _ = 1, 12 do total = total + size(tree(14)) end

local numbers, seed = {}, 1
for i = 1, 100 do
  for j = 1, 100 do
    seed = (seed * 1103515245 + 12345) % 2147483648
    numbers[j] = seed / (i + 0.5)
  end
  for _ = 1, 10 do
    table.sort(numbers, function(a, b) return a > b end)
    table.sort(numbers)
  end
end

local words = {}
for i = 1, 100000 do words[#words + 1] = string.format("%x:%d", i * 7919, i % 97) end
local counts = {}
for digits in table.concat(words, " "):gmatch(":(%d+)") do counts[digits] = (counts[digits] or 0) + 1 end
for i = 1, 3000000 do total = total + i % 7 * 0.5 end
print(total, counts["7"])
