-- A guest for profile_lua.c. It counts its own calls, and prints the counts.
local calls = setmetatable({}, { __index = function() return 0 end })

local function fib(n)
  calls.fib = calls.fib + 1
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

local function count_down(n)
  calls.count_down = calls.count_down + 1
  if n == 0 then return fib(3) end
  return count_down(n - 1)
end

local function load_level(depth)
  calls.load_level = calls.load_level + 1
  if depth == 0 then error("no such level") end
  load_level(depth - 1)
end

local function move(steps)
  calls.move = calls.move + 1
  for _ = 1, steps do
    fib(5)
    coroutine.yield()
  end
  if steps % 3 == 0 then load_level(1) end
end

local function update(enemies)
  calls.update = calls.update + 1
  for _, enemy in ipairs(enemies) do coroutine.resume(enemy) end
  pcall(load_level, 3)
  count_down(100)
end

for _ = 1, 20 do
  local enemies = {}
  for steps = 1, 6 do enemies[steps] = coroutine.create(move) end
  for _ = 1, 5 do update(enemies) end
  collectgarbage()
end
fib(15)
for name, count in pairs(calls) do print(name, count) end
