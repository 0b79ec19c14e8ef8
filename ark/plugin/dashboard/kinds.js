// `ark plugin install` writes this file anew from the kinds of piece.
export default {
  "memory": {"nouns": ["memory entry", "memory entries"], "title": "Memory", "words": ["memory", "memories"], "credentials": false, "shows_lines": true, "files": ["memories/MEMORY.md", "memories/USER.md"], "folders": []},
  "soul": {"nouns": null, "title": "", "words": ["soul"], "credentials": false, "shows_lines": true, "files": ["SOUL.md"], "folders": []},
  "config": {"nouns": null, "title": "", "words": ["config"], "credentials": false, "shows_lines": false, "files": ["config.yaml"], "folders": []},
  "secrets": {"nouns": null, "title": "", "words": ["secret"], "credentials": true, "shows_lines": false, "files": [".env"], "folders": []},
  "skills": {"nouns": ["skill", "skills"], "title": "Skills", "words": ["skill"], "credentials": false, "shows_lines": true, "files": [], "folders": ["skills"]},
  "scripts": {"nouns": ["script", "scripts"], "title": "", "words": ["script"], "credentials": false, "shows_lines": true, "files": [], "folders": ["scripts"]},
  "cron": {"nouns": ["job", "jobs"], "title": "Jobs", "words": ["cron", "job"], "credentials": false, "shows_lines": true, "files": [], "folders": []},
  "sessions": {"nouns": ["chat", "chats"], "title": "Chats", "words": ["session", "chat"], "credentials": false, "shows_lines": false, "files": [], "folders": []},
  "plugins": {"nouns": ["plugin", "plugins"], "title": "", "words": ["plugin"], "credentials": false, "shows_lines": false, "files": [], "folders": ["plugins", "desktop-plugins"]},
  "hooks": {"nouns": ["hook", "hooks"], "title": "", "words": ["hook"], "credentials": false, "shows_lines": true, "files": [], "folders": ["hooks"]}
};
