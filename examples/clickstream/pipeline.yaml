application: clickstream
on_error: { dead_letter: bad-clicks }
nodes:
  clicks: { stream: clicks }
  pages:  { from: clicks, filter: { expr: 'value.?url.orValue("") != ""' } }
  masked:
    from: pages
    set:
      url: value.url.split("?")[0].lower()
      visitor: sha256(value.email.trim().lower())
      network: regex.extract(value.ip, r"^\d+\.\d+\.\d+")
    drop: [email, ip]
  unique: { from: masked, deduplicate: { by: { field: id }, within: 10m } }
  routed:
    from: unique
    branch: { when: { bot: 'value.agent.matches("(?i)bot|spider")', human: true } }
  bots:   { from: routed.bot, to: bot-clicks }
  humans: { from: routed.human, to: clean-clicks }
