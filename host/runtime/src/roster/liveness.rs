//! Who is alive, going by the records of `APP.instances`.
//!
//! No clock is read. An instance is dead once the topic holds several of this one's heartbeats in
//! a row and nothing of its own. So neither a pause here nor an outage of Kafka expires anyone.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Member;
use super::announcement::Announcement;

/// How many heartbeats an instance sends in each `failover_timeout`.
pub const BEATS: u32 = 6;

/// The other instances that are alive, folded from the topic's records.
#[derive(Default)]
pub struct Liveness {
    others: BTreeMap<String, OtherInstance>,
    /// The number of the last own heartbeat that came back.
    pub echoed: u64,
    records: u64,
    /// The incarnation and heartbeat of the last other process that was heard under this id.
    twin: Option<(String, u64)>,
}

/// Another instance, and how many of this one's heartbeats have passed without word of it.
struct OtherInstance {
    member: Member,
    missed: u32,
}

/// What a record calls for.
#[derive(Debug, PartialEq, Eq)]
pub enum Reaction {
    None,
    /// Announce this instance, for a newcomer or for one that took it for dead.
    Announce,
    /// Write tombstones for these instances, which have gone silent.
    Bury(Vec<String>),
    Warn(String),
    /// An earlier process has this id, and is alive.
    GiveWay,
}

impl Liveness {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.others.values().map(|entry| &entry.member).filter(|member| !member.visitor)
    }

    /// Takes in one record. `is_fresh` tells that it was written after this instance began to read.
    pub fn read(
        &mut self,
        own: &Announcement,
        id: &str,
        value: Option<&[u8]>,
        is_fresh: bool,
    ) -> Reaction {
        self.records += 1;
        match (value.map(Announcement::decode), id == own.instance) {
            (_, true) if !is_fresh => Reaction::None,
            (Some(Ok((echo, beat))), true) if echo.incarnation == own.incarnation => {
                self.echo(beat)
            }
            (Some(Ok((twin, beat))), true) => self.hear_twin(own, twin, beat),
            (_, true) => Reaction::Announce,
            (None, false) => {
                self.others.remove(id);
                Reaction::None
            }
            (Some(Ok((announcement, _))), false) => self.hear(id, announcement, is_fresh),
            (Some(Err(reason)), false) => {
                // It still counts as alive.
                let unknown = Announcement { protocol: own.protocol, ..Announcement::default() };
                self.hear(id, unknown, is_fresh);
                Reaction::Warn(format!("cannot read what instance `{id}` announced: {reason}"))
            }
        }
    }

    fn hear_twin(&mut self, own: &Announcement, twin: Announcement, beat: u64) -> Reaction {
        let is_earlier = (twin.started_at, &twin.incarnation) < (own.started_at, &own.incarnation);
        let last = self.twin.replace((twin.incarnation.clone(), beat));
        // One heartbeat may be the last of a predecessor that has crashed, and have come late.
        let is_alive =
            last.is_some_and(|(incarnation, last)| incarnation == twin.incarnation && last < beat);
        match (is_alive, own.is_static) {
            (true, true) => Reaction::Warn(format!(
                "another process calls itself instance `{}`: give each its own --instance-id",
                own.instance
            )),
            (true, false) if is_earlier || twin.is_static => Reaction::GiveWay,
            _ => Reaction::None,
        }
    }

    fn hear(&mut self, id: &str, announcement: Announcement, is_fresh: bool) -> Reaction {
        let known = self.others.remove(id).map(|entry| entry.member);
        let known = known.filter(|known| known.incarnation == announcement.incarnation);
        let since = |task| known.as_ref().and_then(|known| known.claimed_at.get(task).copied());
        let claims = announcement.active.iter();
        let member = Member {
            claimed_at: Arc::new(
                claims.map(|task| (*task, since(task).unwrap_or(self.records))).collect(),
            ),
            announcement: Arc::new(Announcement { instance: id.to_owned(), ..announcement }),
            confirmed: is_fresh,
        };
        let is_new = known.is_none();
        // Most heartbeats say nothing new, and lists of the same members are then quick to compare.
        let member = known.filter(|known| *known == member).unwrap_or(member);
        self.others.insert(id.to_owned(), OtherInstance { member, missed: 0 });
        if is_fresh && is_new { Reaction::Announce } else { Reaction::None }
    }

    fn echo(&mut self, beat: u64) -> Reaction {
        if beat <= self.echoed {
            return Reaction::None;
        }
        self.echoed = beat;
        let dead = self.others.extract_if(.., |_, entry| {
            entry.missed += 1;
            entry.missed > BEATS
        });
        let dead: Vec<_> = dead.map(|(id, _)| id).collect();
        if dead.is_empty() { Reaction::None } else { Reaction::Bury(dead) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instance(id: &str, incarnation: &str, active: &[u32]) -> Announcement {
        let instance = id.into();
        let incarnation = incarnation.into();
        let active = active.iter().copied().collect();
        Announcement { instance, incarnation, active, ..Announcement::default() }
    }

    fn read(liveness: &mut Liveness, from: &Announcement, beat: u64, is_fresh: bool) -> Reaction {
        liveness.read(&instance("me", "1", &[]), &from.instance, Some(&from.encode(beat)), is_fresh)
    }

    #[test]
    fn only_silence_between_own_heartbeats_expires_an_instance() {
        let [me, dead, alive] = ["me", "dead", "alive"].map(|id| instance(id, "1", &[]));
        let liveness = &mut Liveness::default();
        read(liveness, &dead, 1, false);
        for beat in 1..=u64::from(BEATS) {
            read(liveness, &alive, 1, true);
            assert_eq!(read(liveness, &me, beat, true), Reaction::None);
            assert_eq!(read(liveness, &me, beat, true), Reaction::None, "a change is no heartbeat");
        }
        let confirmed: Vec<_> = liveness.members().map(|member| member.confirmed).collect();
        assert_eq!(confirmed, [true, false]);
        assert_eq!(read(liveness, &me, 7, true), Reaction::Bury(vec!["dead".into()]));
        assert_eq!(liveness.members().count(), 1);
    }

    #[test]
    fn newcomers_and_false_obituaries_are_answered() {
        let me = instance("me", "1", &[]);
        let liveness = &mut Liveness::default();
        assert_eq!(read(liveness, &instance("b", "1", &[]), 1, false), Reaction::None);
        assert_eq!(read(liveness, &instance("b", "2", &[]), 1, true), Reaction::Announce);
        assert_eq!(read(liveness, &instance("b", "2", &[]), 2, true), Reaction::None);
        assert_eq!(liveness.read(&me, "me", None, true), Reaction::Announce);
        assert_eq!(read(liveness, &instance("me", "0", &[]), 9, false), Reaction::None);
        assert!(matches!(liveness.read(&me, "c", Some(b"?"), true), Reaction::Warn(_)));
        liveness.read(&me, "b", None, true);
        assert_eq!(liveness.members().map(|member| &*member.instance).collect::<Vec<_>>(), ["c"]);
    }

    #[test]
    fn of_two_live_processes_with_one_id_the_later_gives_way() {
        for (incarnation, expected) in [("0", Reaction::GiveWay), ("2", Reaction::None)] {
            let twin = instance("me", incarnation, &[]);
            let liveness = &mut Liveness::default();
            assert_eq!(read(liveness, &twin, 5, true), Reaction::None);
            assert_eq!(read(liveness, &twin, 5, true), Reaction::None, "it may have crashed since");
            assert_eq!(read(liveness, &twin, 6, true), expected);
        }
    }

    #[test]
    fn repeating_a_claim_does_not_make_it_the_newest() {
        let old = instance("old", "1", &[0]);
        let new = instance("new", "1", &[0]);
        let liveness = &mut Liveness::default();
        for from in [&old, &new, &old] {
            read(liveness, from, 1, true);
        }
        let newest = liveness.members().max_by_key(|member| member.claimed_at[&0]).unwrap();
        assert_eq!(newest.instance, "new");
    }
}
