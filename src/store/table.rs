//! Tables: rows in named spaces, found by the HMAC of their key, each with an expiry.

use redb::ReadableTable;

use super::{
    Batch, ROWS, Store, StoreError,
    batch::Write,
    seal::{Place, stamp},
};

pub(super) const ROWS_PER_STRETCH: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(super) u128);

impl Store {
    pub fn key(&self, parts: &[&[u8]]) -> Key {
        let signature = self.shared.secrets.own.sign("row", parts);
        Key(u128::from_le_bytes(std::array::from_fn(|at| signature[at])))
    }

    pub fn get(&self, space: &str, key: Key) -> Result<Option<Vec<u8>>, StoreError> {
        self.read(|transaction| {
            let table = transaction.open_table(ROWS)?;
            let row = table.get((space, key.0))?.filter(|row| stamp(row.value()) > self.steady_ms());
            row.map(|row| self.shared.secrets.own.open_at(Place::Row(space, key.0), row.value())).transpose()
        })
    }

    /// Visits every live row of a space, with its expiry. A damaged row is reported and passed over.
    pub fn scan(&self, space: &str, mut visit: impl FnMut(Key, u64, Vec<u8>)) -> Result<(), StoreError> {
        self.read(|transaction| {
            let now_ms = self.steady_ms();
            for row in transaction.open_table(ROWS)?.range((space, 0)..=(space, u128::MAX))? {
                let (key, stored) = row?;
                let (key, stored) = (key.value().1, stored.value());
                match self.shared.secrets.own.open_at(Place::Row(space, key), stored) {
                    Ok(value) if stamp(stored) > now_ms => visit(Key(key), stamp(stored), value),
                    Ok(_) => {}
                    Err(_) => tracing::error!(space, "a stored row is damaged; run `waybill store verify`"),
                }
            }
            Ok(())
        })
    }

    /// Removes expired rows, a stretch at a time. Blocks.
    pub fn sweep(&self) -> Result<(), StoreError> {
        self.sweep_journal()?;
        let mut from = Some((String::new(), 0));
        while let Some((space, key)) = from.take() {
            let (mut batch, now_ms) = (Batch::default(), self.steady_ms());
            self.read(|transaction| {
                for (count, row) in transaction.open_table(ROWS)?.range((&*space, key)..)?.enumerate() {
                    let (key, stored) = row?;
                    let (space, key) = key.value();
                    if count == ROWS_PER_STRETCH {
                        from = Some((space.to_owned(), key));
                        break;
                    }
                    if stamp(stored.value()) <= now_ms {
                        batch.0.push(Write::Delete { space: space.into(), key: Key(key), if_expired: true });
                    }
                }
                Ok(())
            })?;
            if !batch.is_empty() {
                self.commit_blocking(batch)?;
            }
        }
        Ok(())
    }
}
