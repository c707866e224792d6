use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use parquet::{
    arrow::{
        ArrowWriter,
        arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves},
    },
    basic::{Compression, ZstdLevel},
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
};

use super::{Row, row};

/// A part's footer is held in memory until the part is closed.
const GROUPS_IN_A_PART: usize = 256;
/// The encoder holds tens of bytes for each value that it is given, and eight for each value of an unfinished page.
const DISTANCES_AT_A_TIME: usize = 1 << 17;
const BYTES_IN_A_PAGE: usize = 1 << 17;

pub fn parquet_properties() -> WriterProperties {
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    properties.set_data_page_size_limit(BYTES_IN_A_PAGE).set_statistics_enabled(EnabledStatistics::None).build()
}

fn file_writer<W: io::Write + Send>(out: W) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    let schema = row::to_batch(&[])?.schema();
    Ok(ArrowWriter::try_new(out, schema, Some(parquet_properties()))?.into_serialized_writer()?)
}

/// A compressed row group. Making one is the costly part of writing, and any thread can do it.
pub struct EncodedGroup(Vec<ArrowColumnChunk>);

impl EncodedGroup {
    pub fn new(rows: &[Row]) -> Result<Self> {
        let (mut writers, mut held) = (file_writer(io::sink())?.1.create_column_writers(0)?, 0);
        let go_together = |row: &Row, _: &Row| {
            held = if held + row.distances.len() < DISTANCES_AT_A_TIME { held + row.distances.len() + 1 } else { 0 };
            held > 0
        };
        for rows in rows.chunk_by(go_together) {
            let batch = row::to_batch(rows)?;
            for ((writer, field), column) in writers.iter_mut().zip(batch.schema_ref().fields()).zip(batch.columns()) {
                compute_leaves(field, column)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            }
        }
        Ok(Self(writers.into_iter().map(|writer| writer.close()).collect::<Result<_, _>>()?))
    }
}

/// Writes one split's `part-*.parquet`.
pub struct SplitWriter {
    folder: PathBuf,
    part: Option<SerializedFileWriter<File>>,
    groups: usize,
}

impl SplitWriter {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), part: None, groups: 0 }
    }

    pub fn append(&mut self, group: EncodedGroup) -> Result<()> {
        self.write(group).with_context(|| self.failure())?;
        self.groups += 1;
        if self.groups.is_multiple_of(GROUPS_IN_A_PART) { self.close_part() } else { Ok(()) }
    }

    fn failure(&self) -> String {
        format!("cannot write in {}. Check that its disk has room", self.folder.display())
    }

    fn write(&mut self, group: EncodedGroup) -> Result<()> {
        let part = match &mut self.part {
            Some(part) => part,
            vacant => {
                fs::create_dir_all(&self.folder)?;
                let file =
                    File::create(self.folder.join(format!("part-{:05}.parquet", self.groups / GROUPS_IN_A_PART)))?;
                vacant.insert(file_writer(file)?.0)
            }
        };
        let mut writer = part.next_row_group()?;
        group.0.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut writer))?;
        writer.close()?;
        Ok(())
    }

    pub fn close_part(&mut self) -> Result<()> {
        self.part.take().map(SerializedFileWriter::close).transpose().with_context(|| self.failure())?;
        Ok(())
    }
}
