/* Runs a Lua 5.4 script and records its functions, lines and coroutines, through Lua's debug hook.
 *
 *     guestprof c-library .
 *     cc -O2 -I. profile_lua.c guestprof.c $(pkg-config --cflags --libs lua5.4) -o profile_lua
 *     ./profile_lua run.guestprof game.lua
 *     guestprof show run.guestprof
 */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "guestprof.h"

#define FLUSH_NS 200000000
#define CACHED_LINES 65536

/* What is kept for one Lua thread. An error leaves calls with no return event, so `calls` has Lua's
 * own handle of each open call, by which the next event tells which of them are gone. */
typedef struct {
    uint32_t thread, depth, room;
    const void **calls;
} Stack;

static gp_recorder *gp;
static uint32_t coroutines, sites[CACHED_LINES];
static int64_t flush_at;
static lua_State *running;
static Stack main_stack, *stack = &main_stack;
static int names, stacks, namer; /* These are references into Lua's registry. */

/* Lua knows a function's name only at some of its calls, so this reads it from the line that defines it. */
static const char NAMER[] =
    "local open, match, files = io.open, string.match, {} "
    "return function(path, line) "
    "  if not files[path] then "
    "    local file, lines = open(path), {} "
    "    if file then for text in file:lines() do lines[#lines + 1] = text end file:close() end "
    "    files[path] = lines "
    "  end "
    "  local text = files[path][line] or '' "
    "  return match(text, 'function%s+([%w_.:]+)%s*%(') or match(text, '([%w_.]+)%s*=%s*function') "
    "end";

static uint32_t name_anew(lua_State *L, lua_Debug *call)
{
    lua_getinfo(L, "Sn", call);
    if (*call->what == 'C')
        return gp_name(gp, call->name ? call->name : "<C function>");
    const char *file = *call->source == '@' ? call->source + 1 : NULL, *name = NULL;
    lua_rawgeti(L, LUA_REGISTRYINDEX, namer);
    lua_pushstring(L, file ? file : "");
    lua_pushinteger(L, call->linedefined);
    if (lua_pcall(L, 2, 1, 0) == LUA_OK)
        name = lua_tostring(L, -1);
    if (!name)
        name = *call->what == 'm' ? lua_pushfstring(L, "<chunk %s>", call->short_src)
                                  : lua_pushfstring(L, "<anonymous %s:%d>", call->short_src, call->linedefined);
    return gp_name_in(gp, name, file, call->linedefined);
}

/* Returns the name of the function that is being called. A weak table keeps it for each closure. */
static uint32_t name_of(lua_State *L, lua_Debug *call)
{
    int top = lua_gettop(L);
    lua_rawgeti(L, LUA_REGISTRYINDEX, names);
    lua_getinfo(L, "f", call);
    lua_pushvalue(L, -1);
    uint32_t name = lua_rawget(L, top + 1) == LUA_TNUMBER ? (uint32_t)lua_tointeger(L, -1) : 0;
    if (!name) {
        name = name_anew(L, call);
        lua_settop(L, top + 2);
        lua_pushinteger(L, name);
        lua_rawset(L, top + 1);
    }
    lua_settop(L, top);
    return name;
}

static int collect_stack(lua_State *L)
{
    Stack *gone = lua_touserdata(L, 1);
    gp_end_coroutine(gp, gone->thread);
    free(gone->calls);
    return 0;
}

/* Returns the stack of a thread. That of a coroutine is made on first use, and is collected with it. */
static Stack *stack_of(lua_State *L)
{
    int top = lua_gettop(L);
    lua_rawgeti(L, LUA_REGISTRYINDEX, stacks);
    Stack *found = lua_pushthread(L) ? &main_stack : NULL;
    if (!found && lua_rawget(L, top + 1) == LUA_TUSERDATA) {
        found = lua_touserdata(L, -1);
    } else if (!found) {
        coroutines = coroutines ? coroutines : gp_thread(gp, "Coroutines");
        lua_pushthread(L);
        found = lua_newuserdatauv(L, sizeof *found, 0);
        *found = (Stack){.thread = gp_coroutine(gp, coroutines)};
        luaL_setmetatable(L, "guestprof.Stack");
        lua_rawset(L, top + 1);
    }
    lua_settop(L, top);
    return found;
}

/* Closes the frames that an error has left open above a call. */
static void unwind_to(const void *call, int64_t now)
{
    uint32_t before = stack->depth;
    while (stack->depth && stack->calls[stack->depth - 1] != call)
        stack->depth--;
    if (stack->depth != before)
        gp_unwind(gp, stack->depth, now);
}

static void hook(lua_State *L, lua_Debug *event)
{
    int64_t now = gp_now();
    lua_Debug caller;
    if (L != running) {
        stack = stack_of(running = L);
        gp_switch_to(gp, stack->thread, now);
    }
    unwind_to(event->event != LUA_HOOKCALL ? event->i_ci : lua_getstack(L, 1, &caller) ? caller.i_ci : NULL, now);
    if (event->event == LUA_HOOKCALL) {
        if (stack->depth == stack->room && !(stack->calls = realloc(stack->calls, (stack->room += 64) * sizeof(void *))))
            abort();
        stack->calls[stack->depth++] = event->i_ci;
        gp_enter(gp, name_of(L, event), now);
    } else if (!stack->depth) {
        return; /* This call began before the hook was set. */
    } else if (event->event == LUA_HOOKTAILCALL) {
        gp_tail_call(gp, name_of(L, event), now);
    } else if (event->event == LUA_HOOKRET) {
        stack->depth--;
        gp_exit(gp, now);
    } else {
        uint32_t unknown = 0, *site = (unsigned)event->currentline < CACHED_LINES ? &sites[event->currentline] : &unknown;
        gp_at(gp, *site ? *site : (*site = gp_site(gp, NULL, event->currentline, NULL)), now);
    }
    if (now >= flush_at) {
        gp_flush(gp, now);
        flush_at = now + FLUSH_NS;
    }
}

static int weak_table(lua_State *L)
{
    lua_newtable(L);
    lua_newtable(L);
    lua_pushstring(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    return luaL_ref(L, LUA_REGISTRYINDEX);
}

/* This runs at exit, so that os.exit saves the profile too. */
static void finish(void)
{
    int error = gp_close(gp, gp_now());
    if (error)
        fprintf(stderr, "the profile is not whole: %s\n", strerror(error));
    gp = NULL;
}

int main(int count, char **arguments)
{
    if (count < 3)
        return fprintf(stderr, "usage: %s OUT.guestprof SCRIPT [ARGS...]\n", arguments[0]), 2;
    if (!(gp = gp_open(arguments[1], NULL)))
        return perror(arguments[1]), 2;
    atexit(finish);

    lua_State *L = running = luaL_newstate();
    luaL_openlibs(L);
    names = weak_table(L);
    stacks = weak_table(L);
    (void)luaL_dostring(L, NAMER);
    namer = luaL_ref(L, LUA_REGISTRYINDEX);
    luaL_newmetatable(L, "guestprof.Stack");
    lua_pushcfunction(L, collect_stack);
    lua_setfield(L, -2, "__gc");
    lua_newtable(L);
    for (int i = 2; i < count; i++) {
        lua_pushstring(L, arguments[i]);
        lua_rawseti(L, -2, i - 2);
    }
    lua_setglobal(L, "arg");

    int failed = luaL_loadfile(L, arguments[2]);
    for (int i = 3; !failed && i < count; i++)
        lua_pushstring(L, arguments[i]);
    lua_sethook(L, hook, LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE, 0);
    failed = failed || lua_pcall(L, count - 3, 0, 0);
    lua_sethook(L, NULL, 0, 0);
    gp_exit_all(gp, gp_now());
    if (failed) {
        fprintf(stderr, "%s\n", luaL_tolstring(L, -1, NULL));
        gp_fail(gp, lua_tostring(L, -1));
    }
    lua_close(L);
    return failed;
}
