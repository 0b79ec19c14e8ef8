"""What lies where in a home. Patterns are matched at a profile's top level, never deeper."""

from __future__ import annotations

import re
from enum import StrEnum

from ark.disk import TEMPORARY_PREFIX
from ark.hermes.home import split_profile

STATE_DB = "state.db"
JOBS_FILE = "cron/jobs.json"
USAGE_FILE = "skills/.usage.json"
LEDGER_FILE = "skills/.curator_ledger.jsonl"  # Later versions of Hermes log changes to skills here.
SKILL_LOCKS = "skills/.locks"
_MEDIA_CACHES = ("images", "audio", "videos", "documents", "screenshots", "citations", "generated")
MEDIA = (
    *(f"cache/{name}" for name in _MEDIA_CACHES),
    *("image_cache", "audio_cache", "document_cache", "images"),
)


class Why(StrEnum):
    """Why something is skipped, in the words that the user is shown."""

    REGENERABLE = "regenerable"
    COPIES = "Hermes's own copies"
    RUNTIME = "runtime state"
    WAITING = "messages that wait to be sent"
    ENVIRONMENT = "a virtual environment"
    PACKAGE_CACHE = "a package cache"
    NODE_PACKAGES = "installed from its package.json"
    TAGGED = "marked with CACHEDIR.TAG"
    CREDENTIALS = "credentials (secrets = false)"
    EXCLUDED = "excluded in config.toml"
    ARK = "Ark's own"
    HOME = "the home itself"


def _any_of(patterns: str) -> str:
    return "|".join(patterns.split())


# A name is listed only if Hermes's source shows that Hermes writes it. People keep their own files
# in bin/, logs/, state/, cache/, backups/ and the like, so none of those is skipped as a whole.
_LOGS = _any_of(r"""
    agent errors gui desktop update hermes-update tool_calls mcp-stderr container-boot
    tui_gateway_crash launchd-reload dashboard-(?:auth|restart) desktop-update-handoff scratch-prune
    openviking-server hindsight-embed gateway gateway\.error gateway_faulthandler
    gateway-(?:start|stop|restart|stdio|migrate|update-resume|(?:exit|shutdown)-diag)
    gateway-(?:startup|shutdown)-watchdog
    action-(?:backup|import|doctor|dump|checkpoints-prune|computer-use-grant|config-migrate)
    action-(?:curator-run|prompt-size|security-audit|skills-(?:install|uninstall|update))
""")
_CACHES = _any_of(r"""
    web terminal terminal-output exec scratch spillover delegation vision computer_use pet-gen
    blocked-scripts browser-use mcp-npx partials piper-voices plugin_host project_skill_scans uv
    whisper\.cpp (?:model|router|openrouter_curated)_catalog\.json plugin-catalog\.json
    (?:nous_recommended|tool_discovery|mcp_schema)_cache\.json openrouter_model_metadata\.json
    (?:discord_capabilities|banner_snapshot|plugin_toolset_keys|reasoning_caps|schema_columns)\.json
""")
_STAMP = r"\d{4}-?\d\d-?\d\d-\d{6}"
_DELIVERIES = _any_of(r"""
    cron/bot_chat_pending cron/deliveries\.db(?:-wal|-shm|-journal)? runtime/bot_live_delivery
    bot_relay/(?:outbox|claimed)
""")
_SKIPPED = re.compile(
    "(?P<REGENERABLE>"
    + _any_of(rf"""
        hermes-agent \.hermes-runtime mcp-installs runtimes/llamacpp installs/[0-9a-f]{{16}}
        bin/(?:uv|uvx|uvw|tirith|bws)(?:\.exe)? cache/(?:{_CACHES})
        logs/(?:{_LOGS})\.log(?:\.\d+)? logs/(?:curator|gateways) plugin-update-checks source-checks
        (?:models_dev|provider_models|ollama_cloud_models|sticker)_cache\.json
        context_length_cache\.yaml \.skills_prompt_snapshot\.json \.update_check
        channel_directory\.json skills/\.hub/(?:index-cache|quarantine)
        environments/[^/]+/gen-[0-9a-f]{{32}} lsp/(?:python-packages|bin/gopls(?:\.exe)?)
    """)
    + ")|(?P<COPIES>"
    + _any_of(rf"""
        backups/(?:pre-update|pre-migration|hermes-backup)-{_STAMP}(?:-[0-9a-f]{{8}})?\.zip
        backups/config/config\.yaml\.[^/]+\.{_STAMP} state-snapshots
        checkpoints/(?:legacy-{_STAMP}|\.last_prune) skills/\.curator_backups
        state\.db\.(?:pre-update-emergency|retired-wal)-[^/]*
    """)
    + ")|(?P<RUNTIME>"
    + _any_of(r"""
        gateway\.(?:lock|pid|sock) cron\.pid gateway_state\.json gateway-starts\.log
        (?:auth|shell-hooks-allowlist\.json|honcho\.json|shared/nous_auth)\.lock
        \.(?:env|backup|checkpoints|install_id|mcp-discovery|webhook_subscriptions)\.lock
        \.(?:hermes-update|update-incomplete)\.lock state\.db\.[^/]+\.lock
        processes\.json install_id \.clean_shutdown profiles/\.deleted
        \.restart_(?:failure_counts|(?:last_processed|notify|pending)\.json)
        \.update_(?:exit_code|output\.txt|response|(?:pending|pending\.claimed|prompt)\.json)
        state/(?:gateway|dashboard_clients)\.heartbeat state/gateway\.start-attestation\.json
        state/dashboard-compute-host\.json runtime/active_sessions\.(?:json|lock)
        runtime/(?:wake-word\.lock|photon-sidecar\.json) locks/desktop-build-[^/]+\.lock
        cron/ticker_(?:heartbeat|last_success|last_error) cron/\.(?:jobs|tick|fire-[^/]+)\.lock
        cron/\.(?:jobs|hb)_[^/]+\.tmp memories/(?:MEMORY|USER)\.md\.lock memories/\.mem_[^/]+\.tmp
        skills/\.(?:usage\.json|bundled_manifest|curator_suppressed)\.lock skills/\.locks
        skills/\.(?:usage|bundled_manifest|curator_suppressed|curator_state)_[^/]+\.tmp
        (?:kanban/boards/[^/]+/)?kanban\.db\.(?:init|dispatch)\.lock kanban/\.dispatcher\.lock
        spawn-ledger\.json(?:\.corrupt)? gateway\.parked config\.channels\.lock
        terminal-sessions/(?:tty|(?:zellij_pane|kitty_window|term_session)_id|tmux_pane)-[^/]+
        terminal-sessions/(?:wezterm_pane|wt_session)-[^/]+ cron/external-workers
    """)
    + ")|(?P<WAITING>"
    + _any_of(rf"pending_messages/pending-[^/]+\.json {_DELIVERIES}")
    + ")"
)
# Hermes replays every JSON file in pending_messages/, whoever named it.
_WAITING = re.compile(rf"(?:pending_messages/[^/]+\.json|{_DELIVERIES})(?:/|$)")
# Folders whose names anyone might use. Where one holds a marker, those entries of it are Hermes's,
# and "" stands for all of it.
_NODE = "bin lib include share CHANGELOG.md LICENSE README.md node_modules node.exe nodevars.bat"
_NODE += " corepack corepack.cmd install_tools.bat npm npm.cmd npm.ps1 npx npx.cmd npx.ps1"
_SIDECAR_PATCH = "patch-spectrum-mixed-attachments.mjs"
_SIDECAR = [_SIDECAR_PATCH, "index.mjs", "package.json", "package-lock.json", "node_modules"]
MARKED_FOLDERS = {
    "photon/sidecar": (Why.REGENERABLE, (_SIDECAR_PATCH,), _SIDECAR),
    "node": (Why.REGENERABLE, ("bin/node", "node.exe"), _NODE.split()),
    "checkpoints/store": (Why.COPIES, ("HEAD",), [""]),
}
TOOL_STORE = "tools"
_SECRET = re.compile(
    "(?:"
    + _any_of(r"""
        \.env(?:\.[^/]*)? \.op\.env auth\.json(?:\.[^/]*)? auth \.anthropic_oauth\.json
        shared/nous_auth\.json mcp-tokens webhook_subscriptions\.json google_token\.json
        google_client_secret\.json google_oauth_pending\.json google_chat_user_[^/]*
        slack_tokens\.json weixin/accounts cache/(?:bws|op)_cache\.json
        (?:honcho|mem0|supermemory)\.json hindsight/config\.json home vault webapp chrome-debug
        (?:platforms/)?(?:pairing|whatsapp/session|matrix/store)
        (?:cache/)?bws_cache\.enc\.json (?:runtime/)?photon-sidecar\.json browser[-_]profiles?
        \.copilot_jwt\.json npmrc \.envrc proxy browser_auth bot-desktop teams_pipeline_store\.json
        feishu_comment_pairing\.json workspace/meetings/node_token\.json \.room-link-grant-secret
        credentials \.(?:ssh|aws|gnupg|kube|docker|azure) \.config/(?:gh|gcloud)
    """)
    + ")(?:/|$)"
)
_OUTSIDE_SECRET = re.compile(
    r"/(?:\.secrets|\.env|\.honcho/config\.json|\.hindsight/(?:config\.json|.*\.env)|ovcli\.conf)"
    r"(?:/|$)"
)


def why_skipped(place: str) -> Why | None:
    """What a name alone shows. `HomeRules.skip` also weighs markers, patterns and folders above."""
    name = place.rpartition("/")[2]
    if name == "__pycache__":
        return Why.REGENERABLE
    if name.startswith(TEMPORARY_PREFIX):
        return Why.RUNTIME
    found = _SKIPPED.fullmatch(split_profile(place)[1])
    return Why[found.lastgroup or ""] if found else None


def is_waiting(place: str) -> bool:
    """Whether Hermes would send or replay what is at this place, however old it is by then."""
    return bool(_WAITING.match(split_profile(place)[1]))


def is_transient(place: str) -> bool:
    """Whether the place means something only to the Hermes that was running when it was saved."""
    return why_skipped(place) is Why.RUNTIME or is_waiting(place)


def is_secret(place: str) -> bool:
    """Whether this is a known credential file. No such list is complete."""
    if place.startswith("/"):
        return bool(_OUTSIDE_SECRET.search(place))
    return bool(_SECRET.match(split_profile(place)[1]))


def is_config(place: str) -> bool:
    """Whether the place is config.yaml, or one of Hermes's copies of that file."""
    return split_profile(place)[1].startswith("config.yaml")


def is_log(path: str) -> bool:
    """Whether a file's name is that of a log, which its program appends to, cuts and rotates."""
    return re.search(r"\.log(\.\d+)?$", path) is not None


def holds_credentials(place: str) -> bool:
    """Whether to hide a file from view. A skill or a project can have a .env of its own."""
    return is_secret(place) or place.endswith((".env", ".envrc"))
