%% The workloads of topics on pg, over plain TCP. workloads/src/topics.rs describes them.
%%
%% With "direct", the publisher sends to each member of the group. With "relay", it sends to one
%% process on each node, which sends to the local members, as Phoenix.PubSub does.
-module(topics).
-export([main/1, publish/3, subscribe/4]).

-define(PAYLOAD, 100).
-define(STEPS_AHEAD, 4).
-define(FLOOD_MICROS, 3_000_000).
-define(ROUND_TRIPS, 20_000).
-define(WARM_UP, 2000).
-define(OFF_HEAP, [{message_queue_data, off_heap}]).

main([Workload, Mode]) ->
    {ok, Socket} = gen_tcp:listen(0, [{ip, loopback}]),
    {ok, Port} = inet:port(Socket),
    gen_tcp:close(Socket),
    Delay = ["[{delay_send,", atom_to_list(Workload =/= "topic-latency"), "}]"],
    Start = fun(Host, Flags) ->
        Arguments = ["+S", "2", "+zdbbl", "65536", "-pa", ".", "-setcookie", "bench",
                     "-start_epmd", "false", "-erl_epmd_port", integer_to_list(Port),
                     "-kernel", "inet_dist_use_interface", "{127,0,0," ++ Host ++ "}",
                     "-kernel", "inet_dist_connect_options", lists:flatten(Delay),
                     "-kernel", "start_pg", "true" | Flags],
        {ok, Peer, Node} = peer:start_link(#{name => bench, host => "127.0.0." ++ Host,
                                             longnames => true, connection => standard_io,
                                             args => Arguments}),
        {Peer, Node}
    end,
    Nodes = [element(2, Start(Host, [])) || Host <- ["2", "3"]],
    {Publisher, _} = Start("1", []),
    Results = peer:call(Publisher, ?MODULE, publish, [Workload, Mode, Nodes], infinity),
    [io:format("~s ~f~n", [Name, float(Value)]) || {Name, Value} <- Results],
    halt().

shape("topic-1") -> {1, 4000};
shape("topic-1000") -> {1000, 250};
shape("topic-latency") -> {1, 1}.

publish(Workload, Mode, Nodes) ->
    {PerNode, Step} = shape(Workload),
    [ok = erpc:call(Node, ?MODULE, subscribe, [Mode, PerNode, Step, self()]) || Node <- Nodes],
    Subscribers = PerNode * length(Nodes),
    wait_for_members(bench, Subscribers),
    Group = case Mode of "direct" -> bench; "relay" -> wait_for_members(relays, length(Nodes)) end,
    Payload = binary:copy(<<7>>, ?PAYLOAD),
    PublishStep = fun() -> publish_times(Step, Group, Payload) end,
    case Step of
        1 ->
            RoundTrip = fun(N) -> PublishStep(), wait_for_acks(N, Subscribers) end,
            All = [element(1, timer:tc(RoundTrip, [N], nanosecond))
                   || N <- lists:seq(1, ?WARM_UP + ?ROUND_TRIPS)],
            Times = lists:sort(lists:nthtail(?WARM_UP, All)),
            Micros = fun(Percent) -> lists:nth(?ROUND_TRIPS * Percent div 100 + 1, Times) / 1000 end,
            [{"topic-p50-us", Micros(50)}, {"topic-p99-us", Micros(99)}];
        _ ->
            End = erlang:monotonic_time(microsecond) + ?FLOOD_MICROS,
            {Micros, Steps} = timer:tc(fun() -> flood(1, End, PublishStep, Subscribers) end),
            [{Workload, Steps * Step * Subscribers * 1.0e6 / Micros}]
    end.

flood(Steps, End, PublishStep, Subscribers) ->
    PublishStep(),
    Oldest = Steps + 1 - ?STEPS_AHEAD,
    [wait_for_acks(Oldest, Subscribers) || Oldest > 0],
    case erlang:monotonic_time(microsecond) < End of
        true ->
            flood(Steps + 1, End, PublishStep, Subscribers);
        false ->
            [wait_for_acks(N, Subscribers) || N <- lists:seq(max(Oldest, 0) + 1, Steps)],
            Steps
    end.

publish_times(0, _, _) -> ok;
publish_times(Count, Group, Payload) ->
    lists:foreach(fun(Member) -> Member ! Payload end, pg:get_members(Group)),
    publish_times(Count - 1, Group, Payload).

%% Acknowledgements are counted in the process dictionary, because a selective receive would scan them.
wait_for_acks(Step, Subscribers) ->
    case get(Step) of
        Subscribers ->
            erase(Step);
        _ ->
            receive {ack, N} -> put(N, case get(N) of undefined -> 1; Count -> Count + 1 end) end,
            wait_for_acks(Step, Subscribers)
    end.

wait_for_members(Group, Count) ->
    case length(pg:get_members(Group)) of
        Count -> Group;
        _ -> timer:sleep(10), wait_for_members(Group, Count)
    end.

subscribe(Mode, Count, Step, Publisher) ->
    Subscriber = fun() -> subscriber(1, Step, Publisher) end,
    [pg:join(relays, spawn_opt(fun relay/0, ?OFF_HEAP)) || Mode =:= "relay"],
    pg:join(bench, [spawn_opt(Subscriber, ?OFF_HEAP) || _ <- lists:seq(1, Count)]).

relay() ->
    receive Payload -> lists:foreach(fun(It) -> It ! Payload end, pg:get_local_members(bench)) end,
    relay().

subscriber(Number, Step, Publisher) ->
    receive <<_:?PAYLOAD/binary>> -> ok end,
    [Publisher ! {ack, Number div Step} || Number rem Step =:= 0],
    subscriber(Number + 1, Step, Publisher).
