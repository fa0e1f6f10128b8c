//! Keeps a chart of each genre's five most played songs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir::{Key, Retain};

#[derive(Deserialize)]
struct Song {
    genre: String,
}

#[derive(Serialize, Deserialize)]
struct Rated {
    genre: String,
    plays: u64,
}

/// Every song of a genre, so that the sixth can move up when another leaves.
type Plays = BTreeMap<String, u64>;

#[weir::plugin]
mod charts {
    #[joiner]
    fn rate(plays: u64, song: Song) -> Rated {
        Rated { genre: song.genre, plays }
    }

    /// A table's row keeps its own key, here the song, while it is grouped by another.
    #[aggregator]
    fn chart(plays: &mut Plays, Key(song): Key<String>, rated: Rated) {
        plays.insert(song, rated.plays);
    }

    /// Takes out a row's old value when it changes, moves to another genre or is deleted.
    #[subtract(chart)]
    fn withdraw(plays: &mut Plays, Key(song): Key<&str>) -> Retain {
        plays.remove(song);
        if plays.is_empty() { Retain::Delete } else { Retain::Keep }
    }

    /// Ties stay in the order of their keys.
    #[finish(chart)]
    fn top_five(plays: &Plays) -> Vec<(&String, &u64)> {
        let mut chart: Vec<_> = plays.iter().collect();
        chart.sort_by_key(|&(_, plays)| Reverse(plays));
        chart.truncate(5);
        chart
    }
}
