//! Uses the `hdfs-native` crate, which shares no code with Trunkline or Hadoop, on the NameNode at an address.

use hdfs_native::{ClientBuilder, HdfsError};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), HdfsError> {
    let address = std::env::args().nth(1).expect("give the NameNode's address");
    let client = ClientBuilder::new().with_url(format!("hdfs://{address}")).build()?;
    client.mkdirs("/tmp/native/世界", 0o750, true).await?;
    client.rename("/tmp/native/世界", "/tmp/native/moved", false).await?;
    let listing = client.list_status("/tmp/native", false).await?;
    let listing: Vec<_> =
        listing.iter().map(|entry| (&*entry.path, entry.permission, &*entry.owner)).collect();
    assert_eq!(listing, [("/tmp/native/moved", 0o750, "alice")]);
    assert!(client.delete("/tmp/native", true).await?);
    assert!(matches!(client.get_file_info("/tmp/native").await, Err(HdfsError::FileNotFound(_))));
    Ok(())
}
