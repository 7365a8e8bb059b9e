# The server scenarios of 2026-07-28 that toolrack does not pass. Every entry needs a reason.
server:
  # Only these checks fail. The rest of each scenario must pass.
  - caching:sep-2549-prompts-list-caching-hints # prompts
  - caching:sep-2549-resources-list-caching-hints # resources
  - caching:sep-2549-resources-templates-list-caching-hints # resources
  - server-stateless:sep-2575-server-rejects-undeclared-capability # needs a tool that requires a client capability
  - server-stateless:sep-2575-missing-capability-http-400 # needs a tool that requires a client capability
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream # needs a tool that elicits
  - server-stateless:sep-2575-server-no-log-without-loglevel # logging

  # The server offers tools alone.
  - completion-complete # completion
  - prompts-get-embedded-resource # prompts
  - prompts-get-simple # prompts
  - prompts-get-with-args # prompts
  - prompts-get-with-image # prompts
  - prompts-list # prompts
  - resources-list # resources
  - resources-read-binary # resources
  - resources-read-text # resources
  - resources-templates-read # resources
  - sep-2164-resource-not-found # resources

  # It asks its clients for nothing, so no tool can sample, elicit or list roots.
  - input-required-result-basic-elicitation # input from the client
  - input-required-result-basic-list-roots # input from the client
  - input-required-result-basic-sampling # input from the client
  - input-required-result-capability-check # input from the client
  - input-required-result-ignore-extra-params # input from the client
  - input-required-result-missing-input-response # input from the client
  - input-required-result-multi-round # input from the client
  - input-required-result-multiple-input-requests # input from the client
  - input-required-result-non-tool-request # input from the client
  - input-required-result-request-state # input from the client
  - input-required-result-result-type # input from the client
  - input-required-result-tampered-state # input from the client

  # It does not run the tasks extension.
  - tasks-capability-negotiation # tasks
  - tasks-dispatch-and-envelope # tasks
  - tasks-lifecycle # tasks
  - tasks-mrtr-composition # tasks
  - tasks-mrtr-input # tasks
  - tasks-request-headers # tasks
  - tasks-request-state-removal # tasks
  - tasks-required-task-error # tasks
  - tasks-wire-fields # tasks
