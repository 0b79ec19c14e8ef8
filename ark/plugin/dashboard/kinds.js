// `ark plugin install` writes this file anew from the kinds of piece.
export default {
  "memory": {"nouns": ["memory entry", "memory entries"], "title": "Memory", "prefix": null, "words": ["memory", "memories"], "credentials": false, "shows_lines": true, "files": ["memories/MEMORY.md", "memories/USER.md"], "folders": [], "run_state": []},
  "soul": {"nouns": null, "title": "", "prefix": null, "words": ["soul"], "credentials": false, "shows_lines": true, "files": ["SOUL.md"], "folders": [], "run_state": []},
  "config": {"nouns": null, "title": "", "prefix": null, "words": ["config"], "credentials": false, "shows_lines": false, "files": ["config.yaml"], "folders": [], "run_state": []},
  "secrets": {"nouns": null, "title": "", "prefix": null, "words": ["secret"], "credentials": true, "shows_lines": false, "files": [".env"], "folders": [], "run_state": []},
  "skills": {"nouns": ["skill", "skills"], "title": "Skills", "prefix": "skill", "words": ["skill"], "credentials": false, "shows_lines": true, "files": [], "folders": ["skills"], "run_state": []},
  "scripts": {"nouns": ["script", "scripts"], "title": "", "prefix": "script", "words": ["script"], "credentials": false, "shows_lines": true, "files": [], "folders": ["scripts"], "run_state": []},
  "cron": {"nouns": ["job", "jobs"], "title": "Jobs", "prefix": "cron", "words": ["cron", "job"], "credentials": false, "shows_lines": true, "files": [], "folders": [], "run_state": ["next_run_at", "state", "fire_claim", "run_claim", "pending_slot", "manual_run_at", "manual_run_prompt", "failure_streak", "monitor_state", "preflight_alerted", "quota_hold_until", "quota_hold_cron_expr", "unreachable_retry"]},
  "sessions": {"nouns": ["chat", "chats"], "title": "Chats", "prefix": "session", "words": ["session", "chat"], "credentials": false, "shows_lines": false, "files": [], "folders": [], "run_state": []},
  "plugins": {"nouns": ["plugin", "plugins"], "title": "", "prefix": "plugin", "words": ["plugin"], "credentials": false, "shows_lines": false, "files": [], "folders": ["plugins", "desktop-plugins"], "run_state": []},
  "hooks": {"nouns": ["hook", "hooks"], "title": "", "prefix": "hook", "words": ["hook"], "credentials": false, "shows_lines": true, "files": [], "folders": ["hooks"], "run_state": []}
};
