-- Where a file's bytes go, whatever its path leads to.
local lu, nd, t = require "luaunit", require "nadir", require "support"

local WRITTEN = "a\n1\n"

--- Runs shell commands in a new folder, in which `write PATH` runs a script that writes a table there.
local function output_of(commands)
    local folder <close> = t.folder()
    folder:write(
        "write.lua",
        'io.write(arg[2] or "") require("nadir").write_csv(arg[1], { a = { 1 } }) io.write(arg[3] or "")'
    )
    return (
        t.shell(
            ('cd %s; N=%s; write() { "$N" write.lua "$@"; }; %s'):format(folder.path, t.quote(t.program), commands)
        )
    )
end

TestWriting = {}

function TestWriting.test_a_stream_keeps_its_log_and_its_order()
    lu.assertEquals(
        output_of("ln -s /proc/self/fd/1 out; echo old >log; write out '<' '>' >>log; cat log"),
        "old\n<" .. WRITTEN .. ">"
    )
    lu.assertEquals(
        output_of("ln -s /proc/self/fd fd; echo old >log; write fd/3 3>>log; cat log"),
        "old\n" .. WRITTEN
    )
    lu.assertEquals(output_of("mkfifo pipe; cat pipe & write pipe; wait"), WRITTEN)
end

function TestWriting.test_links_stay_links()
    lu.assertEquals(
        output_of("mkdir d; ln -s d/b a; ln -s ../c d/b; write a; readlink a d/b; cat c"),
        "d/b\n../c\n" .. WRITTEN
    )
    lu.assertEquals(output_of("echo a longer file >a; ln a b; write a; cat b"), WRITTEN)
    lu.assertStrContains(output_of("ln -s a a; write a"), "Too many levels of symbolic links")
end

function TestWriting.test_a_stale_draft_is_passed_over()
    lu.assertEquals(
        output_of([[sh -c 'echo half >.nadir-$$-0.part; exec "$0" write.lua a' "$N"; cat a .nadir*]]),
        WRITTEN .. "half\n"
    )
end

function TestWriting.test_the_mode_is_kept_and_no_draft_is_left()
    lu.assertEquals(output_of("echo >a; chmod 640 a; write a; stat -c %a a; ls -A"), "640\na\nwrite.lua\n")
    lu.assertEquals(output_of(("write %s; cat n*"):format(("n"):rep(255))), WRITTEN)
end

function TestWriting.test_a_failure_leaves_the_old_file()
    lu.assertStrMatches(
        output_of("echo old >a; (trap '' XFSZ; ulimit -f 0; write a); cat a; ls -A"),
        ".*cannot write a: File too large.*\nold\na\nwrite.lua\n"
    )
    t.refuses("zero byte", nd.write_csv, "a\0b", { a = { 1 } })
end
