%% The workloads on Erlang/OTP, with bare processes. The sizes are those of workloads/src/lib.rs.
-module(bench).
-export([main/1, remote/2, sink/1]).

-define(TELLS, 5_000_000).
-define(PINGPONG_ROUNDS, 1_000_000).
-define(ASKS, 200_000).
-define(RING_ACTORS, 1000).
-define(RING_TOKENS, 100).
-define(RING_HOPS, 50_000).
-define(SPAWNS, 200_000).
-define(REMOTE_TELLS, 2_000_000).
-define(PAYLOAD, 100).
-define(ROUND_TRIPS, 20_000).
-define(WARM_UP, 2000).
-define(SKYNET_LEAVES, 1_000_000).
-define(SKYNET_ACTORS, 1_111_111).
-define(BIG_ACTORS, 120).
-define(BIG_PINGS, 20_000).
-define(OFF_HEAP, [{message_queue_data, off_heap}]).

main([Workload, Transport]) ->
    [io:format("~s ~f~n", [Name, float(Value)]) || {Name, Value} <- run(Workload, Transport)],
    halt().

run("tell", _) ->
    Counter = spawn_opt(fun() -> counter(0) end, ?OFF_HEAP),
    rate(tell, ?TELLS, fun() ->
        times(?TELLS, fun(N) -> Counter ! N end),
        (?TELLS * (?TELLS - 1) div 2) = ask(Counter)
    end);
run("ask", _) ->
    Counter = spawn(fun() -> counter(1) end),
    rate(ask, ?ASKS, fun() -> times(?ASKS, fun(_) -> 1 = ask(Counter) end) end);
run("pingpong", _) ->
    rate(pingpong, ?PINGPONG_ROUNDS, relay(2, 1, 2 * ?PINGPONG_ROUNDS));
run("ring", _) ->
    rate(ring, ?RING_TOKENS * ?RING_HOPS, relay(?RING_ACTORS, ?RING_TOKENS, ?RING_HOPS));
run("spawn", _) ->
    Before = resident(),
    Rate = rate(spawn, ?SPAWNS, fun() ->
        Counters = [spawn(fun() -> counter(1) end) || _ <- lists:seq(1, ?SPAWNS)],
        ?SPAWNS = lists:sum([ask(Counter) || Counter <- Counters])
    end),
    [{'idle-bytes', (resident() - Before) / ?SPAWNS} | Rate];
run("skynet", _) ->
    Finish = self(),
    rate(skynet, ?SKYNET_ACTORS, fun() ->
        spawn(fun() -> skynet(Finish, 0, ?SKYNET_LEAVES) end),
        receive Sum -> Sum = ?SKYNET_LEAVES * (?SKYNET_LEAVES - 1) div 2 end
    end);
run("big", _) ->
    Finish = self(),
    Start = fun(Index) -> receive {neighbours, All} -> pinger(All, Index, ?BIG_PINGS, Finish) end end,
    Pingers = [spawn(fun() -> Start(Index) end) || Index <- lists:seq(0, ?BIG_ACTORS - 1)],
    [Pinger ! {neighbours, list_to_tuple(Pingers)} || Pinger <- Pingers],
    rate(big, 2 * ?BIG_PINGS * ?BIG_ACTORS, fun() ->
        [Pinger ! pong || Pinger <- Pingers],
        times(?BIG_ACTORS, fun(_) -> receive finished -> ok end end)
    end);
run(Workload, Transport) ->
    {ok, Socket} = gen_tcp:listen(0, [{ip, loopback}]),
    {ok, Port} = inet:port(Socket),
    gen_tcp:close(Socket),
    Flags = ["+S", "2", "+zdbbl", "65536", "-pa", ".", "-setcookie", "bench", "-start_epmd", "false",
             "-erl_epmd_port", integer_to_list(Port),
             "-kernel", "inet_dist_use_interface", "{127,0,0,1}" | transport_flags(Transport, Workload)],
    {_, Server} = start_node(server, Flags),
    {Client, _} = start_node(client, ["-dist_listen", "false" | Flags]),
    peer:call(Client, ?MODULE, remote, [Workload, Server], infinity).

start_node(Name, Flags) ->
    Options = #{name => Name, host => "127.0.0.1", longnames => true, connection => standard_io},
    {ok, Peer, Node} = peer:start_link(Options#{args => Flags}),
    {Peer, Node}.

%% Delayed sends more than triple a flood over plain TCP. They slow it over TLS.
transport_flags("tcp", "remote-tell") ->
    ["-kernel", "inet_dist_connect_options", "[{delay_send,true}]"];
transport_flags("tcp", _) ->
    [];
transport_flags("tls", _) ->
    Key = [{key, {namedCurve, secp256r1}}, {digest, sha256}],
    Chain = #{root => Key, intermediates => [], peer => Key},
    #{server_config := Server, client_config := Client} =
        public_key:pkix_test_data(#{server_chain => Chain, client_chain => Chain}),
    Options = [{server, [{verify, verify_peer}, {fail_if_no_peer_cert, true} | Server]},
               {client, [{verify, verify_peer}, {server_name_indication, disable} | Client]}],
    ok = file:write_file("tls.conf", io_lib:format("~w.~n", [Options])),
    ["-proto_dist", "inet_tls", "-ssl_dist_optfile", "tls.conf"].

remote(Workload, Server) ->
    true = net_kernel:connect_node(Server),
    Sink = spawn_opt(Server, ?MODULE, sink, [0], ?OFF_HEAP),
    0 = ask(Sink),
    exchange(Workload, Sink, binary:copy(<<7>>, ?PAYLOAD)).

exchange("remote-tell", Sink, Payload) ->
    rate('remote-tell', ?REMOTE_TELLS, fun() ->
        times(?REMOTE_TELLS, fun(_) -> Sink ! Payload end),
        ?REMOTE_TELLS * ?PAYLOAD = ask(Sink)
    end);
exchange("remote-ask", Sink, Payload) ->
    RoundTrip = fun() -> Sink ! {echo, self(), Payload}, receive Payload -> ok end end,
    All = [element(1, timer:tc(RoundTrip, nanosecond)) || _ <- lists:seq(1, ?WARM_UP + ?ROUND_TRIPS)],
    Times = lists:sort(lists:nthtail(?WARM_UP, All)),
    Micros = fun(Percent) -> lists:nth(?ROUND_TRIPS * Percent div 100 + 1, Times) / 1000 end,
    [{'remote-p50-us', Micros(50)}, {'remote-p99-us', Micros(99)}].

sink(Total) ->
    receive
        {get, From} -> From ! Total, sink(Total);
        {echo, From, Payload} -> From ! Payload, sink(Total);
        Payload -> sink(Total + byte_size(Payload))
    end.

counter(Total) ->
    receive
        {get, From} -> From ! Total, counter(Total);
        Number -> counter(Total + Number)
    end.

ask(Process) ->
    Process ! {get, self()},
    receive Total -> Total end.

%% Makes a ring, and returns what sends the tokens round it.
relay(Actors, Tokens, Hops) ->
    Finish = self(),
    Start = fun() -> receive {next, Next} -> runner(Next, Hops, Finish) end end,
    Ring = [spawn(Start) || _ <- lists:seq(1, Actors)],
    [Runner ! {next, Next} || {Runner, Next} <- lists:zip(Ring, tl(Ring) ++ [hd(Ring)])],
    fun() ->
        times(Tokens, fun(N) -> lists:nth(1 + N * (Actors div Tokens), Ring) ! 0 end),
        times(Tokens, fun(_) -> receive Made -> Hops = Made end end)
    end.

runner(Next, Hops, Finish) ->
    receive
        Hops -> Finish ! Hops;
        Made -> Next ! Made + 1
    end,
    runner(Next, Hops, Finish).

skynet(Parent, Number, 1) ->
    Parent ! Number;
skynet(Parent, First, Leaves) ->
    Self = self(),
    Each = Leaves div 10,
    times(10, fun(Index) -> spawn(fun() -> skynet(Self, First + Index * Each, Each) end) end),
    Parent ! sum_of_children(10, 0).

sum_of_children(0, Total) -> Total;
sum_of_children(Left, Total) -> receive Sum -> sum_of_children(Left - 1, Total + Sum) end.

%% A ping is the sender's pid.
pinger(All, Random, Left, Finish) ->
    receive
        pong when Left =:= 0 ->
            Finish ! finished,
            pinger(All, Random, Left, Finish);
        pong ->
            Next = (Random * 1309 + 13849) band 65535,
            element(Next rem ?BIG_ACTORS + 1, All) ! self(),
            pinger(All, Next, Left - 1, Finish);
        Sender ->
            Sender ! pong,
            pinger(All, Random, Left, Finish)
    end.

times(0, _) -> ok;
times(Count, Do) -> Do(Count - 1), times(Count - 1, Do).

rate(Name, Count, Work) ->
    {Micros, _} = timer:tc(Work),
    [{Name, Count * 1.0e6 / Micros}].

resident() ->
    {ok, Status} = file:read_file("/proc/self/status"),
    {match, [Kilobytes]} = re:run(Status, "VmRSS:\\s*(\\d+)", [{capture, [1], binary}]),
    1024 * binary_to_integer(Kilobytes).
