# Each place that builds a kernel, asks one, says yes or acts on one. docs/guides/no-bypass.md explains the fields.
version: 1

sites:
  src/adapters/edge/conversation.ts:
    - symbol: Conversation.server
      does: calls Dispatcher.notify
      count: 1
      dispatcher: mediated protocol
      reason: that the roots have changed, once the kernel has allowed that notification
    - symbol: Conversation.#sendInSession
      does: calls Dispatcher.send
      count: 2
      dispatcher: mediated protocol
      reason: the second gives the server the input that it asked for
    - {
        symbol: Conversation.#sendAlone,
        does: calls ParkedCalls.send,
        count: 1,
        dispatcher: mediated protocol,
      }
    - symbol: Conversation.#subscribeFor
      does: calls Dispatcher.send
      count: 1
      dispatcher: mediated protocol
      reason: the kernel judged the stream as this subscription
  src/adapters/edge/http.ts:
    - { symbol: HttpEdge.#answer, does: calls mediate, count: 1, dispatcher: mediated protocol }
    - {
        symbol: HttpEdge.#serveInSession,
        does: calls Conversation.admit,
        count: 1,
        dispatcher: mediated protocol,
      }
    - {
        symbol: HttpEdge.#serveAlone,
        does: calls Conversation.admit,
        count: 1,
        dispatcher: mediated protocol,
      }
  src/adapters/edge/parked.ts:
    - { symbol: Call.constructor, does: calls Dispatcher.send, count: 1, dispatcher: mediated protocol }
  src/adapters/edge/stdio.ts:
    - { symbol: StdioEdge.receive, does: calls Conversation.admit, count: 1, dispatcher: mediated protocol }
  src/adapters/envoy/render.ts:
    - { symbol: render, does: calls encodeAllow, count: 1, dispatcher: caller transport }
    - { symbol: encodeAllow, does: calls encodeOk, count: 1, dispatcher: caller transport }
  src/adapters/envoy/service.ts:
    - { symbol: answerCheck, does: calls mediate, count: 1, dispatcher: caller transport }
  src/adapters/exchange/endpoint.ts:
    - { symbol: exchange, does: calls mediate, count: 1, dispatcher: mediated protocol }
    - symbol: exchange
      does: builds a kernel
      count: 1
      dispatcher: mediated protocol
      reason: only to learn whose login the real one judged
    - { symbol: exchange, does: calls Kernel.evaluate, count: 1, dispatcher: mediated protocol }
    - { symbol: exchange, does: calls Offer.issue, count: 1, dispatcher: mediated protocol }
  src/adapters/forward-auth/endpoint.ts:
    - { symbol: forwardAuthEndpoint, does: calls mediate, count: 1, dispatcher: caller transport }
  src/adapters/http/delivery.ts:
    - { symbol: startDelivery, does: calls Deliveries.start, count: 1, dispatcher: ordinary host }
  src/adapters/http/middleware.ts:
    - symbol: httpGuards
      does: calls mediate
      count: 2
      dispatcher: ordinary host
      reason: the second asks whether a fault hid a denial
    - symbol: httpGuards
      does: calls the middleware's next
      count: 2
      dispatcher: ordinary host
      reason: an upgrade that guardUpgrades has allowed is not judged again
    - symbol: httpGuards
      does: aliases the middleware's next
      count: 2
      dispatcher: ordinary host
      reason: next and done go to guard as pass
  src/adapters/shared/forward.ts:
    - { symbol: forward, does: makes kind=forward, count: 1, dispatcher: native host }
  src/adapters/shared/mediate.ts:
    - symbol: shadowPass
      does: calls forward
      count: 1
      dispatcher: native host
      reason: a fault on a shadow route
    - { symbol: answer, does: calls forward, count: 1, dispatcher: native host }
    - { symbol: ask, does: calls Kernel.evaluate, count: 1, dispatcher: native host }
    - { symbol: giveBack, does: calls Deliveries.report, count: 1, dispatcher: native host }
  src/adapters/shared/nested.ts:
    - { symbol: judgeNested, does: calls mediate, count: 1, dispatcher: mediated protocol }
  src/adapters/shared/responses/watchers.ts:
    - { symbol: Watchers.#report, does: calls Deliveries.report, count: 1, dispatcher: native host }
  src/adapters/stdio/acp-session.ts:
    - symbol: AcpSession.judge
      does: makes allowed=true
      count: 1
      dispatcher: mediated protocol
      reason: an agent's answers and status notifications ask nothing of the editor
  src/adapters/stdio/session.ts:
    - { symbol: StdioSession.judge, does: calls mediate, count: 1, dispatcher: mediated protocol }
    - { symbol: rulingOf, does: makes allowed=true, count: 1, dispatcher: mediated protocol }
  src/adapters/stdio/watched-requests.ts:
    - {
        symbol: WatchedRequests.start,
        does: calls Deliveries.report,
        count: 1,
        dispatcher: mediated protocol,
      }
    - { symbol: WatchedRequests.start, does: calls Deliveries.start, count: 1, dispatcher: mediated protocol }
  src/adapters/stdio/wrap.ts:
    - symbol: wrapServer
      does: aliases a child's stdin
      count: 1
      dispatcher: mediated protocol
      reason: it becomes one of the two relayed inputs
    - symbol: wrapServer
      does: aliases a relayed input
      count: 3
      dispatcher: mediated protocol
      reason: for the session's own messages, which answer or cancel a request that was stopped
    - { symbol: wrapServer, does: calls a relayed input, count: 2, dispatcher: mediated protocol }
    - symbol: relayClient
      does: aliases a relayed input
      count: 3
      dispatcher: mediated protocol
      reason: "the one write to the server, after session.judge, and two refusals"
    - symbol: relayServer
      does: aliases a relayed input
      count: 1
      dispatcher: mediated protocol
      reason: what the server says goes to the client
  src/authoring/check.ts:
    - symbol: summarize
      does: makes verdict=allow
      count: 1
      dispatcher: harness
      reason: reports what a sidecar answered
  src/authoring/policy-test.ts:
    - { symbol: run, does: calls Kernel.evaluate, count: 1, dispatcher: harness }
  src/cli/approval-commands.ts:
    - { symbol: addVote, does: calls Approvals.vote, count: 1, dispatcher: native host }
  src/cli/console/routes.ts:
    - { symbol: vote, does: calls Approvals.vote, count: 1, dispatcher: native host }
  src/credentials/api-key.ts:
    - { symbol: ApiKeyVerifier.verify, does: makes a verified caller, count: 1, dispatcher: native host }
  src/credentials/capability.ts:
    - { symbol: verifyCapability, does: makes a verified caller, count: 1, dispatcher: native host }
    - { symbol: withProof, does: makes a verified caller, count: 1, dispatcher: native host }
    - symbol: CapabilityVerifier.#verifyAfresh
      does: calls verifyCapability
      count: 1
      dispatcher: native host
  src/credentials/introspection/request.ts:
    - { symbol: introspect, does: makes a verified caller, count: 1, dispatcher: native host }
  src/credentials/jwt/claims.ts:
    - { symbol: readCaller, does: makes a verified caller, count: 1, dispatcher: native host }
  src/credentials/jwt/verifier.ts:
    - { symbol: JwtVerifier.#verifyAfresh, does: calls verifyJwt, count: 1, dispatcher: native host }
  src/dispatch/mcp/connection.ts:
    - { symbol: Connection.send, does: calls Connection.subscribe, count: 1, dispatcher: mediated protocol }
    - symbol: ACCEPTS_ALL
      does: makes valid=true
      count: 1
      dispatcher: mediated protocol
      reason: the SDK's check of an allowed call's result against the server's own schema, which is left to the agent
  src/dispatch/mcp/link.ts:
    - { symbol: Link.#send, does: calls Connection.send, count: 1, dispatcher: mediated protocol }
    - symbol: Link.#resume
      does: calls Connection.subscribe
      count: 1
      dispatcher: mediated protocol
      reason: renews those that were allowed, on a new connection
  src/dispatch/mcp/links.ts:
    - { symbol: Links.upstream, does: calls Upstream.send, count: 1, dispatcher: mediated protocol }
  src/dispatch/merge.ts:
    - { symbol: Merged.send, does: calls Upstream.send, count: 1, dispatcher: mediated protocol }
    - symbol: wholeList
      does: calls Upstream.send
      count: 1
      dispatcher: mediated protocol
      reason: also to find the server of an allowed resource
  src/dispatch/upstream.ts:
    - { symbol: upstreamOf, does: calls ToolServer.call, count: 1, dispatcher: mediated protocol }
  src/evidence/explain/call.ts:
    - { symbol: explainCall, does: makes verdict=allow, count: 1, dispatcher: harness }
    - { symbol: ask, does: calls mediate, count: 1, dispatcher: harness }
    - { symbol: explainEarlyAnswer, does: makes verdict=allow, count: 1, dispatcher: harness }
  src/evidence/explain/explanation.ts:
    - { symbol: explainDecision, does: makes verdict=allow, count: 1, dispatcher: harness }
  src/evidence/explain/origins.ts:
    - symbol: withOrigins
      does: makes verdict=allow
      count: 1
      dispatcher: harness
      reason: copies an explanation
  src/evidence/explain/receipt.ts:
    - { symbol: explainStoredCall, does: makes verdict=allow, count: 1, dispatcher: harness }
  src/evidence/receipts/verify-writer.ts:
    - { symbol: authenticate, does: calls verifyReceipt, count: 1, dispatcher: portable verification }
  src/evidence/replay/callers.ts:
    - { symbol: possibleCallers, does: makes a verified caller, count: 1, dispatcher: harness }
  src/evidence/replay/rejudge.ts:
    - { symbol: rejudge, does: makes verdict=allow, count: 2, dispatcher: harness }
    - { symbol: denialOf, does: calls judge, count: 1, dispatcher: harness }
  src/evidence/supposed-callers.ts:
    - { symbol: supposedJwt, does: makes a verified caller, count: 1, dispatcher: harness }
    - { symbol: supposedCapability, does: makes a verified caller, count: 1, dispatcher: harness }
  src/formats/capability/report.ts:
    - { symbol: verifyToken, does: makes valid=true, count: 1, dispatcher: portable verification }
  src/formats/receipt/receipt.ts:
    - { symbol: verifyReceipt, does: makes authorized=true, count: 1, dispatcher: portable verification }
  src/host/authorizer.ts:
    - { symbol: openAuthorizer, does: calls reserve, count: 1, dispatcher: ordinary host }
  src/host/backends/local-kernel.ts:
    - { symbol: generate, does: builds a kernel, count: 1, dispatcher: native host }
  src/host/backends/remote-chio.ts:
    - { symbol: openChioKernel, does: builds a kernel, count: 2, dispatcher: caller transport }
    - { symbol: openChioKernel, does: calls Kernel.evaluate, count: 1, dispatcher: caller transport }
  src/host/caller-delivery.ts:
    - { symbol: CallerDelivery.report, does: calls Deliveries.report, count: 1, dispatcher: ordinary host }
    - { symbol: CallerDelivery.#start, does: calls Deliveries.start, count: 1, dispatcher: ordinary host }
  src/host/dry-kernel.ts:
    - { symbol: dryKernel, does: builds a kernel, count: 2, dispatcher: harness }
    - { symbol: dryKernel, does: calls Kernel.evaluate, count: 1, dispatcher: harness }
  src/host/edge/servers.ts:
    - { symbol: Servers.send, does: calls Merged.send, count: 1, dispatcher: mediated protocol }
  src/host/exchange.ts:
    - { symbol: offersOf, does: builds a kernel, count: 1, dispatcher: native host }
    - { symbol: offersOf, does: calls capabilityFor, count: 1, dispatcher: mediated protocol }
  src/host/reservations.ts:
    - { symbol: reserve, does: calls mediate, count: 1, dispatcher: ordinary host }
    - { symbol: reserve, does: builds a kernel, count: 1, dispatcher: ordinary host }
    - { symbol: reserve, does: calls Kernel.evaluate, count: 1, dispatcher: ordinary host }
    - { symbol: reserve, does: makes verdict=allow, count: 1, dispatcher: ordinary host }
  src/host/telemetry/metrics.ts:
    - symbol: Metrics.expectRoutes
      does: makes verdict=allow
      count: 1
      dispatcher: harness
      reason: a label
  src/host/telemetry/telemetry.ts:
    - symbol: Telemetry.decided
      does: makes verdict=allow
      count: 3
      dispatcher: harness
      reason: a label, a span and a log field
  src/index.ts:
    - symbol: (module)
      does: aliases verifyAssertion
      count: 1
      dispatcher: portable verification
      reason: public export
  src/kernel/deliveries/deliveries.ts:
    - { symbol: PolicyDeliveries.start, does: calls Deliveries.start, count: 2, dispatcher: native host }
  src/kernel/kernel.ts:
    - { symbol: PolicyKernel.#decide, does: calls judge, count: 1, dispatcher: native host }
    - { symbol: PolicyKernel.evaluate, does: makes verdict=allow, count: 2, dispatcher: native host }
    - { symbol: PolicyKernel.#allow, does: makes verdict=allow, count: 1, dispatcher: native host }
    - { symbol: PolicyKernel.#decide, does: calls reserve, count: 1, dispatcher: native host }
  src/protocols/http/shadow.ts:
    - { symbol: shadowAllow, does: makes verdict=allow, count: 1, dispatcher: native host }
  src/remote/chio/evaluation.ts:
    - { symbol: toVerdict, does: makes verdict=allow, count: 1, dispatcher: caller transport }
  src/remote/client.ts:
    - { symbol: KernelClient.constructor, does: builds a kernel, count: 1, dispatcher: caller transport }
    - { symbol: KernelClient.#build, does: builds a kernel, count: 1, dispatcher: caller transport }
  src/remote/errands.ts:
    - { symbol: runErrand, does: calls Deliveries.start, count: 1, dispatcher: caller transport }
    - { symbol: runErrand, does: calls Deliveries.report, count: 1, dispatcher: caller transport }
  src/remote/link.ts:
    - { symbol: Link.ask, does: calls decodeVerdict, count: 1, dispatcher: caller transport }
    - symbol: Link.#giveBack
      does: calls decodeVerdict
      count: 1
      dispatcher: caller transport
      reason: only to refund an allow that came too late
  src/remote/session.ts:
    - { symbol: Session.#decide, does: calls Kernel.evaluate, count: 1, dispatcher: caller transport }
  src/tokens/approvals.ts:
    - { symbol: Approvals.vote, does: calls signVote, count: 1, dispatcher: native host }
  src/verify.ts:
    - symbol: (module)
      does: aliases verifyToken
      count: 1
      dispatcher: portable verification
      reason: public export
    - symbol: (module)
      does: aliases verifyReceipt
      count: 1
      dispatcher: portable verification
      reason: public export
  docs/guides/assertions.md:
    - { symbol: claims, does: calls verifyAssertion, count: 1, dispatcher: portable verification }
  docs/guides/reserve.md:
    - { symbol: (module), does: calls Authorizer.reserve, count: 1, dispatcher: ordinary host }
    - { symbol: (module), does: calls Delivery.start, count: 1, dispatcher: ordinary host }
    - { symbol: (module), does: calls Delivery.report, count: 1, dispatcher: ordinary host }
  docs/reference/architecture.md:
    - { symbol: kernel, does: makes verdict=allow, count: 1, dispatcher: harness }
  docs/reference/capabilities.md:
    - { symbol: result, does: calls verifyToken, count: 1, dispatcher: portable verification }
  docs/reference/receipts.md:
    - { symbol: "{ ok, authorized }", does: calls verifyReceipt, count: 1, dispatcher: portable verification }
  test/bench/empty-authorizer.js:
    - symbol: (module)
      does: makes okResponse
      count: 1
      dispatcher: harness
      reason: the plain server that the sidecar is measured against
  test/bench/floor-authorizer.js:
    - symbol: answer
      does: makes verdict=allow
      count: 1
      dispatcher: harness
      reason: the floor that the sidecar is measured against

# What each entry point has to use.
checks:
  src/adapters/edge/conversation.ts:
    Conversation.#handle: [src/adapters/edge/conversation.ts#Conversation.#judge]
    Conversation.#ask: [src/adapters/edge/conversation.ts#Conversation.#judge]
    Conversation.#judge: [src/adapters/shared/nested.ts#judgeNested]
  src/adapters/edge/http.ts:
    HttpEdge.#answer:
      - src/adapters/edge/http.ts#HttpEdgeOptions.negotiate
      - src/protocols/mcp/offer.ts#offerIn
      - src/adapters/shared/mediate.ts#mediate
  src/adapters/edge/stdio.ts:
    StdioEdge.receive: [src/adapters/stdio/session.ts#StdioSession.judge]
  src/adapters/envoy/service.ts:
    answerCheck: [src/adapters/shared/mediate.ts#mediate]
  src/adapters/exchange/endpoint.ts:
    exchange: [src/adapters/shared/mediate.ts#mediate]
  src/adapters/forward-auth/endpoint.ts:
    forwardAuthEndpoint: [src/adapters/shared/mediate.ts#mediate]
  src/adapters/forward-auth/translate.ts:
    translate:
      - src/adapters/forward-auth/translate.ts#forgedHeader
      - src/adapters/forward-auth/translate.ts#unseenHeader
  src/adapters/http/delivery.ts:
    startDelivery: [src/contract/delivery.ts#Deliveries.start]
  src/adapters/http/middleware.ts:
    httpGuards: [src/adapters/shared/mediate.ts#mediate, src/adapters/http/delivery.ts#startDelivery]
  src/adapters/shared/mediate.ts:
    mediate: [src/adapters/shared/mediate.ts#answer]
    answer: [src/adapters/shared/mediate.ts#ask]
    ask:
      - src/adapters/shared/identify.ts#identify
      - src/adapters/shared/project.ts#project
      - src/contract/kernel.ts#Kernel.evaluate
      - src/adapters/shared/verdict-check.ts#assertVerdict
  src/adapters/shared/nested.ts:
    judgeNested: [src/adapters/shared/mediate.ts#mediate]
  src/adapters/shared/project.ts:
    project: [src/protocols/mcp/projection.ts#projectMcp]
  src/adapters/stdio/acp-session.ts:
    AcpSession.constructor: [src/adapters/stdio/session.ts#SessionOptions.negotiate]
    AcpSession.judge:
      - src/adapters/stdio/acp-session.ts#asksNothing
      - src/adapters/stdio/session.ts#StdioSession.judge
  src/adapters/stdio/nested-requests.ts:
    NestedRequests.judge: [src/adapters/shared/nested.ts#judgeNested]
  src/adapters/stdio/session.ts:
    StdioSession.judge:
      - src/adapters/stdio/session.ts#SessionOptions.negotiate
      - src/protocols/mcp/offer.ts#offerIn
      - src/adapters/shared/mediate.ts#mediate
      - src/adapters/stdio/session.ts#StdioSession.#open
    StdioSession.#open: [src/adapters/stdio/watched-requests.ts#WatchedRequests.start]
    StdioSession.deliver: [src/adapters/stdio/nested-requests.ts#NestedRequests.judge]
  src/adapters/stdio/watched-requests.ts:
    WatchedRequests.start: [src/contract/delivery.ts#Deliveries.start]
  src/adapters/stdio/wrap.ts:
    relayClient: [src/adapters/stdio/session.ts#StdioSession.judge]
  src/cli/console/server.ts:
    startConsole: [src/cli/console/server.ts#isForeign, src/cli/console/server.ts#isSame]
  src/credentials/capability.ts:
    verifyCapability: [src/credentials/capability.ts#issuerOf, src/formats/capability/bundle.ts#verifyBundle]
    withProof: [src/formats/capability/proof.ts#verifyProof]
  src/credentials/jwt/verify.ts:
    verifyJwt: [src/credentials/jwt/verify.ts#wrongSignature]
  src/formats/capability/report.ts:
    verifyToken: [src/formats/capability/bundle.ts#verifyBundle]
  src/formats/receipt/receipt.ts:
    verifyReceipt: [src/formats/keys/keys.ts#verifySignature]
  src/host/caller-delivery.ts:
    CallerDelivery.#start: [src/contract/delivery.ts#Deliveries.start]
    CallerDelivery.report: [src/formats/delivery/delivery.ts#verifyReport]
  src/host/edge/serve.ts:
    runHttpEdge: [src/formats/capability/negotiation.ts#agreedWith]
  src/host/reservations.ts:
    reserve: [src/adapters/shared/mediate.ts#mediate]
  src/host/stdio.ts:
    stdioSessionOptions: [src/formats/capability/negotiation.ts#agreedWith]
  src/kernel/kernel.ts:
    PolicyKernel.evaluate:
      - src/kernel/kernel.ts#PolicyKernel.#decide
      - src/kernel/ports.ts#ReceiptLog.append
    PolicyKernel.#decide: [src/kernel/pipeline.ts#judge, src/kernel/commit.ts#commit]
  src/kernel/pipeline.ts:
    judge: [src/kernel/pipeline.ts#PIPELINE, src/kernel/step.ts#Step.run]
    PIPELINE:
      - src/kernel/steps/features.ts#features
      - src/kernel/steps/path.ts#path
      - src/kernel/steps/route.ts#route
      - src/kernel/steps/credential.ts#credential
      - src/kernel/steps/revocation.ts#revocation
      - src/kernel/steps/scope.ts#scope
      - src/kernel/steps/guards.ts#guards
      - src/kernel/steps/flow.ts#flow
      - src/kernel/steps/approval.ts#approval
      - src/kernel/steps/budget.ts#budget
  src/kernel/steps/features.ts:
    features:
      [src/formats/capability/negotiation.ts#ENFORCED_FEATURES, src/kernel/steps/features.ts#notNegotiated]
  src/protocols/mcp/params.ts:
    readParams: [src/protocols/mcp/governed.ts#readChioMeta]
  src/protocols/mcp/projection.ts:
    projectMcp: [src/protocols/mcp/params.ts#readParams, src/protocols/mcp/offer.ts#offeredIn]
  src/remote/chio/evaluation.ts:
    toVerdict: [src/formats/receipt/http-receipt.ts#httpReceiptFlaw]
  src/remote/link.ts:
    Link.ask: [src/remote/payload.ts#decodeVerdict]
  src/remote/session.ts:
    Session.#decide: [src/contract/kernel.ts#Kernel.evaluate]
  src/tokens/verify-assertion.ts:
    verifyAssertion: [src/tokens/verify-assertion.ts#signedClaims]

# What runs where the compiler cannot follow, and the tests that hold it.
boundaries:
  - name: the portable verifiers
    files: [src/verify.ts, src/formats/keys/primitives-portable.ts]
    held_by:
      test/tokens/portable.test.ts: [gives the same results without any part of Node]
  - name: the assertion checks that users copy
    files: [deploy/assertion/**]
    held_by:
      test/assertion/parity.test.ts: [gives each fixture its outcome]
      test/sdk-parity/gate.test.ts: ["%s, which users copy, is the library's own check"]
  - name: the Python and Go libraries
    files: [sdk/python/**, sdk/go/**]
    held_by:
      test/sdk-parity/gate.test.ts: [agrees on %s, "%s issues, %s narrows and %s proves"]
  - name: the C++ header
    files: [sdk/cpp/**]
    held_by:
      test/sdk-parity/gate.test.ts: [agrees on assertions]
  - name: Envoy's configuration
    files: [envoy.yaml, src/proxy-config/generate/**]
    held_by:
      test/envoy/config.test.ts:
        - prints the model config when it is told nothing
        - "is valid, and passes the audit: %s"
      test/envoy/responses.test.ts:
        ["refuses a watched call, and no other, while the processor cannot be reached"]
  - name: the configuration of Istio and Envoy Gateway
    files: [deploy/kubernetes/istio/**, deploy/kubernetes/envoy-gateway/**]
    held_by:
      test/envoy/config.test.ts: [names the same provider in both halves of Istio's configuration]
      test/deploy/rendered.test.ts:
        - "%s is what the command on its first line prints"
        - points Istio and Envoy Gateway at the Service that is rendered
  - name: the configuration of nginx, Traefik and Caddy
    files: [deploy/forward-auth/**]
    held_by:
      test/forward-auth/forward-auth.test.ts:
        - "does not let the client choose what is judged: %s %j"
        - lets no forged %s reach the upstream
        - denies while the sidecar is down
