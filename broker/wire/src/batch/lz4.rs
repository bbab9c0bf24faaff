//! The LZ4 frame format. Frames are read here because the library's reader allocates and zeroes a whole block, up to
//! 4 MiB, for each frame, and a batch is one frame.

use std::io::{self, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::codec::{Output, take, take_array};

const MAGIC: u32 = 0x184d_2204;
const VERSION_MASK: u8 = 0xc0;
const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const DICTIONARY_AND_RESERVED: u8 = 0x03;
const STORED_BLOCK: u32 = 1 << 31;
/// One byte of a block yields at most this many.
const MAX_RATIO: usize = 255;

pub(super) fn compress(input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let info = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(info, out);
    encoder.write_all(input)?;
    Ok(encoder.try_finish()?)
}

pub(super) fn decompress(mut input: &[u8], output: &mut Output) -> io::Result<()> {
    let (flags, max_block) = take_descriptor(&mut input)?;
    loop {
        let word = take_u32(&mut input)?;
        let len = (word & !STORED_BLOCK) as usize;
        if len == 0 {
            break;
        }
        require(len <= max_block, "a block is larger than the frame allows")?;
        let block = take(&mut input, len)?;
        if flags & BLOCK_CHECKSUMS != 0 {
            require(take_u32(&mut input)? == XxHash32::oneshot(0, block), "a block's checksum is wrong")?;
        }
        let produced = if word & STORED_BLOCK != 0 {
            output.room(len)[..len].copy_from_slice(block);
            len
        } else {
            let most = max_block.min(len * MAX_RATIO);
            lz4_flex::block::decompress_into(block, &mut output.room(most)[..most]).map_err(io::Error::other)?
        };
        output.keep(produced)?;
    }
    if flags & CONTENT_CHECKSUM != 0 {
        require(take_u32(&mut input)? == XxHash32::oneshot(0, output.filled()), "the content's checksum is wrong")?;
    }
    Ok(())
}

/// The frame's flags and the size of its largest block.
fn take_descriptor(input: &mut &[u8]) -> io::Result<(u8, usize)> {
    require(take_u32(input)? == MAGIC, "it does not start with the frame's magic number")?;
    let has_size = input.first().is_some_and(|flags| flags & CONTENT_SIZE != 0);
    let descriptor = take(input, if has_size { 10 } else { 2 })?;
    let [checksum] = take_array(input)?;
    require(checksum == (XxHash32::oneshot(0, descriptor) >> 8) as u8, "the descriptor's checksum is wrong")?;
    let (flags, block_code) = (descriptor[0], descriptor[1]);
    require(flags & (VERSION_MASK | DICTIONARY_AND_RESERVED) == VERSION_1, "the frame has unsupported flags")?;
    require(flags & INDEPENDENT_BLOCKS != 0, "its blocks are linked, which Java consumers cannot read")?;
    require(matches!(block_code, 0x40 | 0x50 | 0x60 | 0x70), "the block size is invalid")?;
    Ok((flags, 1 << (8 + 2 * (block_code >> 4))))
}

fn take_u32(input: &mut &[u8]) -> io::Result<u32> {
    take_array(input).map(u32::from_le_bytes)
}

fn require(holds: bool, otherwise: &'static str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(otherwise)) }
}
