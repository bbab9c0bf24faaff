//! The archive's one source of randomness, in the form that the `rsa` crate takes.

use std::convert::Infallible;
use std::sync::Arc;

use rsa::rand_core::{TryCryptoRng, TryRng};

/// On a real host nobody can predict it. The simulator gives a seeded one.
#[derive(Clone)]
pub struct Chance(pub Arc<dyn Fn() -> u64 + Send + Sync>);

impl Chance {
    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(&mut bytes);
        bytes
    }

    fn fill(&self, bytes: &mut [u8]) {
        for word in bytes.chunks_mut(8) {
            word.copy_from_slice(&(self.0)().to_le_bytes()[..word.len()]);
        }
    }
}

impl TryRng for Chance {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.0)() as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok((self.0)())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.fill(bytes);
        Ok(())
    }
}

impl TryCryptoRng for Chance {}
