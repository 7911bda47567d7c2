-- Scripts under MPI give what they give alone.
local lu, t = require "luaunit", require "support"

local BUILT = t.program:match("^(.*)/")

local function needs_mpi()
    t.needs("mpirun")
    lu.skipIf(not io.open(BUILT .. "/lib/nadir/mpi.so"), "this build has no MPI module")
end

---Open MPI refuses root, so the program is copied to where anybody can run it.
local function on_ranks(folder, count, arguments)
    local as_user = t.shell("id -u") == "0\n" and "setpriv --reuid=65534 --regid=65534 --clear-groups" or ""
    return t.shell(
        (
            "cd %s && cp -r %s/nadir %s/lib . && chmod -R a+rwX . && HOME=$PWD TMPDIR=$PWD %s timeout 60 mpirun -n %d "
            .. "--oversubscribe --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo ./nadir %s"
        ):format(folder.path, BUILT, BUILT, as_user, count, arguments)
    )
end

local STUDY = [[
    local nd = require "nadir"
    local workers, is_late = tonumber(arg[1]), os.getenv("OMPI_COMM_WORLD_RANK")
    local function hills(p) return math.sin(3 * p[1]) + math.cos(2 * p[2]) + (p[1] ^ 2 + p[2] ^ 2) / 9 end
    local search = nd.multistart(hills, { 0, 0 }, { starts = 40, workers = workers, seed = 3 })
    local rng = nd.rng(1)
    local resampled = nd.bootstrap(rng:normal(30), nd.sd, { replicates = 50, workers = workers, method = "bca" })
    local calls = io.open("calls", "w")
    calls:write("<")
    local draws = nd.map(function(item)
        calls:write(".")
        return nd.rng():normal() + rng:normal() + item
    end, nd.linspace(1, 40, 40), { workers = workers, checkpoint = "saved" })
    calls:write(">"):close()
    io.open("log", "a"):write("once"):close()
    nd.write_csv("draws.csv", { draw = draws })
    print(nd.to_json { search.runs, search.best, resampled.lower, resampled.se, draws, nd.read_csv("draws.csv").draw })

    local code, letters = {}, {}
    for k = 1, 26 do code[string.char(96 + k)] = k end
    for letter in pairs(code) do letters[#letters + 1] = letter end
    for i, value in ipairs(nd.map(function(letter) return code[letter] end, letters)) do
        assert(value == code[letters[i] ])
    end

    local path = os.tmpname()
    for round = 0, 1 do
        if is_late == tostring(round) then os.execute("sleep 0.1") end
        io.open(path, "w"):write(round):close()
        if is_late == tostring(round) then os.execute("sleep 0.1") end
        assert(io.open(path):read("n") == round)
    end
    local scratch = io.open(path, "r+")
    assert(scratch:read("n") == 1 and os.remove(path) and not os.remove(path) and not io.open("no/folder", "w"))
    if (is_late or "0") == "0" then io.open("log", "a"):write(" more"):close() end

    local long = nd.map(function(letter) return letter:rep(1.5e6) end, { "a", "b", "c" })
    assert(long[1] == ("a"):rep(1.5e6) and long[3] == ("c"):rep(1.5e6))
    print(io.open("calls"):read("a"), io.open("log"):read("a"))
]]

local function study(run)
    local folder <close> = t.folder()
    folder:write("study.lua", STUDY)
    return (run(folder))
end

local function study_alone()
    return study(function(folder) return folder:run("study.lua 1") end)
end

TestRanks = {}

function TestRanks.test_the_same_bits_on_any_workers()
    local alone = study_alone()
    lu.assertStrContains(alone, '"$result": 1')
    lu.assertStrContains(alone, "<" .. ("."):rep(40) .. ">\tonce more\n")
    lu.assertEquals(study(function(folder) return folder:run("study.lua 2") end), alone)
end

function TestRanks.test_the_same_bits_and_files_on_three_ranks()
    needs_mpi()
    lu.assertEquals(study(function(folder) return on_ranks(folder, 3, "study.lua 1") end), study_alone())
end

function TestRanks.test_ranks_that_differ_give_no_answers()
    needs_mpi()
    local folder <close> = t.folder()
    folder:write(
        "script.lua",
        [[local nd, rank = require "nadir", tonumber(os.getenv("OMPI_COMM_WORLD_RANK"))
        print(table.concat(nd.map(function(x) return x + rank end, { 1, 2, 3, 4 })))
        nd.map(math.sin, nd.ones(2 + rank))]]
    )
    local output, status = on_ranks(folder, 2, "script.lua")
    lu.assertStrContains(output, "1 of 2 ranks stay idle")
    lu.assertStrContains(output, "1234\n")
    lu.assertStrContains(output, "rank 0 is at nd.map with 2 tasks, and rank 1 at nd.map with 3 tasks")
    lu.assertEquals(status, 1)
end

function TestRanks.test_long_messages()
    needs_mpi()
    local folder <close> = t.folder()
    folder:write(
        "script.lua",
        [[
        local function long(k) return ("%07d\n"):format(k):rep(k == 1 and 1 or 2 << 20) .. k end
        local answers = require("nadir").map(long, { 2, 3, 1 })
        for place, k in ipairs { 2, 3, 1 } do
            assert(answers[place] == long(k))
        end
        print(#table.concat(answers))
    ]]
    )
    lu.assertEquals({ on_ranks(folder, 2, "script.lua") }, { ("%d\n"):format(8 * (4 << 20) + 8 + 3), 0 })
end

function TestRanks.test_another_launcher_is_refused()
    needs_mpi()
    local output, status = t.script("print 'ran'", "PMI_RANK=0 PMI_SIZE=2")
    lu.assertStrContains(output, "another MPI")
    lu.assertEquals(status, 1)
end

function TestRanks.test_a_host_program_joins_only_when_asked()
    t.needs("lua5.4")
    local paths = ("LUA_PATH='%slua/?.lua;%slua/?/init.lua' LUA_CPATH='%s/lib/?.so'"):format(t.root, t.root, BUILT)
    local script = t.quote [[print(require("nadir").map(math.abs, { -1 })[1])]]
    local function host(asks)
        return t.shell(("%s PMI_RANK=1 PMI_SIZE=2 %s lua5.4 -e %s"):format(paths, asks, script))
    end
    needs_mpi()
    lu.assertEquals(host(""), "1\n")
    lu.assertStrContains(host("NADIR_MPI=1"), "another MPI")
end
